include: _logic_yaml
task: analogy_ma_logic
dataset_name: ma
