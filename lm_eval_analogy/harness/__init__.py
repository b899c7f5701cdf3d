"""All that knows lm-eval's insides: the task class, our two models, and the calls into it."""
