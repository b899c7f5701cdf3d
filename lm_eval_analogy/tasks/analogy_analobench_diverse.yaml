include: _diverse_yaml
task: analogy_analobench_diverse
dataset_name: analobench
