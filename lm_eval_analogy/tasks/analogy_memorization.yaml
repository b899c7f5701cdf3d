group: analogy_memorization
task:
  - analogy_memorization_10
  - analogy_memorization_10_control
  - analogy_memorization_20
  - analogy_memorization_20_control
  - analogy_memorization_40
  - analogy_memorization_40_control
  - analogy_memorization_80
  - analogy_memorization_80_control
metadata:
  version: 2
