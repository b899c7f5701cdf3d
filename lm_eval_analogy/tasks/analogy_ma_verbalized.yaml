include: _verbalized_yaml
task: analogy_ma_verbalized
dataset_name: ma
