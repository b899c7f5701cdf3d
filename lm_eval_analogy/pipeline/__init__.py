"""A run, stage by stage. Start at `flow.py`."""
