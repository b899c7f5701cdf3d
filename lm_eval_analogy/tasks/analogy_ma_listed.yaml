include: _listed_yaml
task: analogy_ma_listed
dataset_name: ma
