"""The stages of a run. Start at `flow.py`. Nothing here knows lm-eval's code."""
