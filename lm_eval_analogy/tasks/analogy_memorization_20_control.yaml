include: _memorization_control_yaml
task: analogy_memorization_20_control
dataset_kwargs:
  ratio: 0.2
