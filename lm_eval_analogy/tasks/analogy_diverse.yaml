include: _group_yaml
group: analogy_diverse
task:
  - analogy_analobench_diverse
  - analogy_ma_diverse
  - analogy_munch_diverse
