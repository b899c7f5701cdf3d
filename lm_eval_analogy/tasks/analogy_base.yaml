include: _group_yaml
group: analogy_base
task:
  - analogy_analobench_base
  - analogy_ma_base
  - analogy_munch_base
