"""Models x presets x datasets, from one YAML file."""
