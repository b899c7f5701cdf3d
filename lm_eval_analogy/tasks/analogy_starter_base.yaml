include: _base_yaml
task: analogy_starter_base
dataset_name: starter
