include: _memorization_yaml
task: analogy_memorization_40
dataset_kwargs:
  ratio: 0.4
