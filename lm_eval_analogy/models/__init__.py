"""lm-eval model wrappers: analogy-hf, analogy-api, and the replay of stored generations."""
