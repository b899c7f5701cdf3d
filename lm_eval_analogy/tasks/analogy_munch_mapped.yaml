include: _mapped_yaml
task: analogy_munch_mapped
dataset_name: munch
