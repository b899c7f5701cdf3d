include: _verbalized_yaml
task: analogy_analobench_verbalized
dataset_name: analobench
