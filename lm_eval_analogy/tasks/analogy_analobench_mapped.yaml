include: _mapped_yaml
task: analogy_analobench_mapped
dataset_name: analobench
