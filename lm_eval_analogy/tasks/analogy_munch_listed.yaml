include: _listed_yaml
task: analogy_munch_listed
dataset_name: munch
