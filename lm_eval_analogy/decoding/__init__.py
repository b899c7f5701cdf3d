"""The batched decode loop and the methods that steer it. Needs torch and transformers alone."""
