"""Texts to vectors: sentence embeddings, and the features that MAUVE compares."""
