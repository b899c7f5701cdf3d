include: _group_yaml
group: analogy
task:
  - analogy_base
  - analogy_logic
  - analogy_diverse
