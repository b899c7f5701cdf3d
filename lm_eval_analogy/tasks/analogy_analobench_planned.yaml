include: _planned_yaml
task: analogy_analobench_planned
dataset_name: analobench
