"""The built-in judge: the first layers of an open model, and small heads on their states."""
