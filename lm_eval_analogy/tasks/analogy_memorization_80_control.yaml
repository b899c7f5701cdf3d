include: _memorization_control_yaml
task: analogy_memorization_80_control
dataset_kwargs:
  ratio: 0.8
