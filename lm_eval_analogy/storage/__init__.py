"""The response store, and the folders that the package writes to."""
