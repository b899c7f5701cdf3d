include: _logic_yaml
task: analogy_munch_logic
dataset_name: munch
