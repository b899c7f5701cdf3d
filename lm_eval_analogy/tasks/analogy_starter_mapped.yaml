include: _mapped_yaml
task: analogy_starter_mapped
dataset_name: starter
