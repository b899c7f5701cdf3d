"""Separating a model's answer from its reasoning."""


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
