"""Source sentences and existing generations: the datasets, and users' own files."""
