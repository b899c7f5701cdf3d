include: _verbalized_yaml
task: analogy_starter_verbalized
dataset_name: starter
