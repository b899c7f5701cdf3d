"""The `clean` stage: each source's replies to exactly K analogies."""

from collections.abc import Sequence

from lm_eval_analogy.filters.clean import extract
from lm_eval_analogy.filters.cues import ENDS_SENTENCE
from lm_eval_analogy.filters.lists import extract_list
from lm_eval_analogy.filters.reasoning import only_closes
from lm_eval_analogy.pipeline.run import Run
from lm_eval_analogy.records import Extraction, Item, Reply


def clean(run: Run) -> None:
    read = extract_list if run.form == "listed" else extract
    unfinished = _unfinished_thoughts([reply for item in run.items for reply in item.replies])
    for item in run.items:
        source = "" if run.form == "recall" else item.source
        item.extractions = [
            Extraction([""], refused=bool(reply.refused))
            if reply.refused or reply in unfinished
            else read(reply, source)
            for reply in item.replies
        ]
        item.analogies = [text for found in item.extractions for text in found.analogies]
        if run.form == "listed":
            item.analogies = (item.analogies + [""] * run.k)[: run.k]
    _note_details(run.items)


def _note_details(items: Sequence[Item]) -> None:
    """What the backend said about each reply goes into the samples, so that they can be rescored."""
    replies = [reply for item in items for reply in item.replies]
    counted = all(reply.truncated is not None for reply in replies)
    steered, refused = any(r.steering for r in replies), any(r.refused for r in replies)
    for item in items:
        if counted:
            item.analysis["tokens"] = [reply.tokens for reply in item.replies]
            item.analysis["truncated"] = [reply.truncated for reply in item.replies]
        if steered:
            item.analysis["steering"] = [reply.steering or {} for reply in item.replies]
        if refused:
            item.analysis["refused"] = [bool(reply.refused) for reply in item.replies]


def _unfinished_thoughts(replies: Sequence[Reply]) -> set[Reply]:
    """A server's template may open a reasoning block where we cannot see it. Then the replies that
    finish show its end alone, and one that was cut off before that is all reasoning."""
    unclosed = [reply for reply in replies if reply and not only_closes(reply)]
    if 5 * len(unclosed) > 4 * sum(map(bool, replies)):
        return set()
    return {
        reply
        for reply in unclosed
        if reply.truncated or (reply.truncated is None and not ENDS_SENTENCE.search(reply.strip()))
    }
