include: _base_yaml
task: analogy_ma_base
dataset_name: ma
