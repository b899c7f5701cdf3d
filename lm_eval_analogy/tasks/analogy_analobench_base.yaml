include: _base_yaml
task: analogy_analobench_base
dataset_name: analobench
