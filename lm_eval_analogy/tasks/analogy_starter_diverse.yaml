include: _diverse_yaml
task: analogy_starter_diverse
dataset_name: starter
