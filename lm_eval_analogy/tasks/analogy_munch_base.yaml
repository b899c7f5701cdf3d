include: _base_yaml
task: analogy_munch_base
dataset_name: munch
