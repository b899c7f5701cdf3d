"""The tasks: YAMLs with Jinja prompts, the task classes, their data and their scoring."""
