include: _diverse_yaml
task: analogy_ma_diverse
dataset_name: ma
