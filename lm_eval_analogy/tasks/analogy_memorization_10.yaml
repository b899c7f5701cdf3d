include: _memorization_yaml
task: analogy_memorization_10
dataset_kwargs:
  ratio: 0.1
