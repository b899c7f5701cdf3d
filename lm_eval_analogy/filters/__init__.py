"""lm-eval filters: raw responses to K clean analogies."""
