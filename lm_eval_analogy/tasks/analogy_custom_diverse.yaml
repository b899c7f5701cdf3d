include: _diverse_yaml
task: analogy_custom_diverse
dataset_name: custom
