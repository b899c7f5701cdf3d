include: _group_yaml
group: analogy_listed
task:
  - analogy_analobench_listed
  - analogy_ma_listed
  - analogy_munch_listed
