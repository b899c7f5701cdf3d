include: _planned_yaml
task: analogy_ma_planned
dataset_name: ma
