include: _listed_yaml
task: analogy_custom_listed
dataset_name: custom
