"""What lm-eval itself would get: the YAMLs, their README and `utils.py`."""
