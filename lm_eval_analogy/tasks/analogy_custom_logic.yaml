include: _logic_yaml
task: analogy_custom_logic
dataset_name: custom
