include: _planned_yaml
task: analogy_starter_planned
dataset_name: starter
