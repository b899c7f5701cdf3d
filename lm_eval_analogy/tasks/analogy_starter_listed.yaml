include: _listed_yaml
task: analogy_starter_listed
dataset_name: starter
