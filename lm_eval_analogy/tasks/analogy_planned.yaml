include: _group_yaml
group: analogy_planned
task:
  - analogy_analobench_planned
  - analogy_ma_planned
  - analogy_munch_planned
