include: _group_yaml
group: analogy_verbalized
task:
  - analogy_analobench_verbalized
  - analogy_ma_verbalized
  - analogy_munch_verbalized
