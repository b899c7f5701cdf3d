include: _logic_yaml
task: analogy_starter_logic
dataset_name: starter
