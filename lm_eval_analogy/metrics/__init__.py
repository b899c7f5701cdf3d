"""Pure functions on texts, embeddings and verdicts, and the aggregations."""
