"""The three judge questions: prompts, strict parsing, the judges and their check."""
