include: _logic_yaml
task: analogy_analobench_logic
dataset_name: analobench
