"""The failures that users see as a message and not as a traceback."""


class InputError(ValueError):
    """A setting, file or model that cannot be used. Commands exit with 2."""


class ContextError(InputError):
    """lm-eval would cut the start of such a prompt off, and with it the instruction."""

    def __init__(self, prompt_tokens: int, new_tokens: int, limit: int | None) -> None:
        super().__init__(
            f"A prompt of {prompt_tokens} tokens, with room for {new_tokens} more, is longer than "
            f"the model's context of {limit}. Shorten the sentence, lower max_gen_toks or use a "
            "model with a longer context."
        )


class RunError(RuntimeError):
    """Work that started on good input and could not finish. Commands exit with 1."""
