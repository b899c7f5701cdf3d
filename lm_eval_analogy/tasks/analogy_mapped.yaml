include: _group_yaml
group: analogy_mapped
task:
  - analogy_analobench_mapped
  - analogy_ma_mapped
  - analogy_munch_mapped
