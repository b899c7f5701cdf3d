include: _mapped_yaml
task: analogy_ma_mapped
dataset_name: ma
