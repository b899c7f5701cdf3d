include: _listed_yaml
task: analogy_analobench_listed
dataset_name: analobench
