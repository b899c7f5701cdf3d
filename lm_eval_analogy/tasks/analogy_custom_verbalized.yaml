include: _verbalized_yaml
task: analogy_custom_verbalized
dataset_name: custom
