include: _planned_yaml
task: analogy_munch_planned
dataset_name: munch
