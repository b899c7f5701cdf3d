"""Switching a model's reasoning off, and separating its answer from what is left of it."""

TEMPLATE_DEFAULTS = {"enable_thinking": False, "date_string": "26 Jul 2024"}
"""Chat template arguments: no thinking, and Llama-3.1's fixed date where a template uses today's."""


def after_thinking(reply: str | None) -> str:
    """What follows the think block. An unclosed block, like a null reply, leaves nothing.

    Some chat templates open the block in the prompt, so the reply may hold only its end.
    """
    text = reply or ""
    before, opened, _ = text.partition("<think>")
    if not opened or "</think>" in before:
        before = ""
    after = text.rpartition("</think>")[2]
    return "" if "<think>" in after else (before + after).strip()
