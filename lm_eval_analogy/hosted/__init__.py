"""Talking to an OpenAI-compatible endpoint, for hosted models and hosted judges alike."""
