include: _memorization_yaml
task: analogy_memorization_80
dataset_kwargs:
  ratio: 0.8
