include: _mapped_yaml
task: analogy_custom_mapped
dataset_name: custom
