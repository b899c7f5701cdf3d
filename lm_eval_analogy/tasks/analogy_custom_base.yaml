include: _base_yaml
task: analogy_custom_base
dataset_name: custom
