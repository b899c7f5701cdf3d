include: _planned_yaml
task: analogy_custom_planned
dataset_name: custom
