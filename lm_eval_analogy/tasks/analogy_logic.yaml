include: _group_yaml
group: analogy_logic
task:
  - analogy_analobench_logic
  - analogy_ma_logic
  - analogy_munch_logic
