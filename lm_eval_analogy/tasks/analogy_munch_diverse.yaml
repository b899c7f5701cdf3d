include: _diverse_yaml
task: analogy_munch_diverse
dataset_name: munch
