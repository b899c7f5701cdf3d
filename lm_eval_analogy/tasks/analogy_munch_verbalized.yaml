include: _verbalized_yaml
task: analogy_munch_verbalized
dataset_name: munch
