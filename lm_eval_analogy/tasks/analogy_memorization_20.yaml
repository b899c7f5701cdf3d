include: _memorization_yaml
task: analogy_memorization_20
dataset_kwargs:
  ratio: 0.2
