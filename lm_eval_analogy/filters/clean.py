"""Finding the analogy in a reply, or in one item of a list."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lm_eval_analogy.filters import cues
from lm_eval_analogy.filters.markdown import Line, outline
from lm_eval_analogy.filters.quotes import quoted_start, unquoted
from lm_eval_analogy.filters.reasoning import after_thinking
from lm_eval_analogy.filters.structured import json_texts, table_column
from lm_eval_analogy.metrics.copies import is_copy
from lm_eval_analogy.records import Extraction

_SENTENCE_GAP = re.compile(r"""(?:(?<=[.!?…。])|(?<=[.!?…]["'”’]))\s+""")
_RESTATES = re.compile(
    r"""(?:the (?:\w+ )?(?:sentence|phrase|statement|saying) )?["“][^"“”]{1,2000}["”],? """
    r"(?:is|can be|could be|would be) (?:analogous|similar|akin|compared|likened) to:? "
    r"(?:the (?:sentence|phrase|statement|saying):? )?(?=[\"“])"
    r"""|(?:[\w-]+ ){1,3}sentence: (?=["“])"""
    r"""|an? (?:\w+ )?sentence (?:that is )?analogous to [\w ]{1,30} (?:is|[cw]ould be),? (?=["“])"""
    r"""|an? (?:\w+ ){0,2}(?:analogy|sentence)(?: [^"“.]{0,40}["“][^"“”]{1,2000}["”],?)?"""
    r""" (?:is|could be|would be|might be),? (?=["“])""",
    re.IGNORECASE,
)
_ASIDE_AT_END = re.compile(  # the limit on tokens may have cut it off before its closing bracket
    r"""(?<=[.!?…"”])\s*[(\[](?=\W?\w)[^()\[\]]{1,600}(?:[)\]]\.?)?$"""
)
_LABEL_WORDS = 5
_MOST_LAYERS = 8


def answer_of(reply: str | None) -> str:
    """The model's one turn, without its reasoning and without tags around the answer."""
    turn = next(filter(str.strip, cues.TURN_TOKEN.split(after_thinking(reply))), "")
    return cues.ANSWER_TAG.sub("", turn).strip()


def refuses(text: str) -> bool:
    """Whether it declines, and does not go on to make an attempt all the same."""
    text = " ".join(text[:1000].replace("*", "").split()).lstrip('"“')
    return bool(cues.REFUSES.match(text)) and not re.search(
        r"(?i)\bhere(?:['’]s| is| are)\b.*:", text
    )


def extract(reply: str | None, source: str = "") -> Extraction:
    """The one analogy in a reply. A line that repeats `source` counts only if it stands alone."""
    answer = answer_of(reply)
    if refuses(answer):
        return Extraction([""], refused=True)
    found = outline(answer)
    lines = table_column(found.rows)[:1] or found.lines
    if texts := json_texts(answer):
        lines = outline(texts[0]).lines
    analogy = analogy_in(lines, source)
    return Extraction([analogy], wrapped=analogy.split() != unquoted(answer).split())


def clean(reply: str | None, source: str = "") -> str:
    return extract(reply, source).analogies[0]


def analogy_in(lines: Sequence[Line], source: str = "") -> str:
    """The first passage that is the answer itself, unless a label or its form marks a later one."""
    passages: list[list[Line]] = []
    fallback, marked, is_open = "", False, False
    doubtful = ""  # it looked like a title or an introduction, and is the answer if none follows
    for n, line in enumerate(lines):
        text, last = line.text, n == len(lines) - 1
        bare, labelled = _without_lead_in(line)
        if passages and (marked or not labelled) and is_remark(text):
            break
        if doubtful and not passages and _ends_answer(line, labelled, doubtful):
            break
        announces = not bare or (not last and bare.endswith((":", "：")) and is_talk(bare))
        if announces or labelled:
            if marked and passages:
                break
            if passages and not _only_talk(passages, text):
                break
            passages, marked, is_open = [], labelled, False
            if announces:
                doubtful = bare if _may_be_answer(line, bare) else doubtful
                continue
        if is_copy(bare, source) or cues.ASIDE_LABEL.match(text):
            fallback, marked, is_open = bare if is_copy(bare, source) else fallback, False, False
        elif not last and not is_open and not labelled and _precedes_answer(line, bare):
            fallback = fallback or ("" if line.heading else bare)
            doubtful = bare if _may_be_answer(line, bare) else doubtful
        elif is_open and _continues(passages[-1][-1], line):
            passages[-1].append(line)
        elif not (fallback and is_remark(text) and not labelled):
            passages.append([replace(line, text=bare)])
            is_open = True
    if not passages:
        return _trimmed(doubtful or fallback)
    first, *others = passages
    if others and not marked and not _stands_out(first) and _stands_out(others[0]):
        first = others[0]
    return _trimmed(" ".join(line.text for line in first))


def _may_be_answer(line: Line, bare: str) -> bool:
    return bool(bare) and not line.heading and (line.set_off or not is_talk(bare.rstrip(":：")))


def _ends_answer(line: Line, labelled: bool, before: str) -> bool:
    """A remark does, and so does the prompt's own label after more than a title."""
    if line.text.startswith("Sentence:"):
        return len(before.split()) > 2 * _LABEL_WORDS
    return not labelled and is_remark(line.text)


def is_talk(text: str) -> bool:
    """Whether a line that other lines follow is the model speaking to the user."""
    if interjection := cues.INTERJECTION.match(text):
        rest = text[interjection.end() :]
        if not rest or "!" in interjection[0] or cues.OFFER.match(rest):
            return True
    return bool(
        text.endswith((":", "："))
        or cues.ABOUT_THE_TASK.search(text[:400])
        or cues.PLAIN_OFFER.match(text.rstrip(".!?"))
        or (cues.OFFER.match(text) and re.search(r"(?i)\bhelp\b|!$", text))
    )


def is_title(line: Line) -> bool:
    """A few words that name a subject, in a heading, in bold or on a line of their own."""
    words = len(line.text.split())
    short = words <= (2 * _LABEL_WORDS if line.heading else _LABEL_WORDS) and len(line.text) < 80
    return short and not cues.ENDS_SENTENCE.search(line.text) and not line.text.endswith(",")


def without_topic(text: str) -> str:
    """`Cooking: A kettle boils.` without its topic. A colon inside a sentence is followed by
    lower case, and stays."""
    match = re.match(r"([^:：.!?,\"“]{1,60}?)(?::| [-–—]|：)\s*(?=[\"“]?[^\W\d])(.)", text)
    if not match or len(match[1].split()) > _LABEL_WORDS or match[2].islower():
        return text
    return text[match.start(2) :]


def _precedes_answer(line: Line, bare: str) -> bool:
    titled = is_title(line) and (line.heading or line.set_off or line.text.istitle() or line.depth)
    return bool(titled) or is_talk(bare)


def _only_talk(passages: Sequence[Sequence[Line]], announcement: str) -> bool:
    """Whether the passages before an announcement of the answer were all leading up to it."""
    if cues.ALTERNATIVE.search(announcement.partition(":")[0]):
        return False
    if announcement.lower().startswith("sentence"):  # the prompt's own label: an invented turn
        return False
    announced = cues.ANSWER_LABEL.match(announcement) or cues.OFFER.match(announcement)
    return bool(announced or cues.ABOUT_THE_TASK.search(announcement[:400])) and not any(
        map(_stands_out, passages)
    )


def _stands_out(passage: Sequence[Line]) -> bool:
    text = " ".join(line.text for line in passage)
    return (
        (passage[0].set_off or unquoted(text) != text)
        and not is_title(passage[0])
        and (not text.startswith("("))
    )


def is_remark(text: str) -> bool:
    """Whether a line explains, takes leave or begins an invented turn."""
    return bool(
        cues.EXPLANATION_LABEL.match(text.lstrip("("))
        or cues.NEW_TURN.match(text)
        or cues.EXPLAINS.match(text)
        or cues.CLOSES.match(text)
        or text.lower().startswith("generate a sentence")
        or (text.startswith("(") and text.rstrip(".").endswith(")"))
    )


def _continues(previous: Line, line: Line) -> bool:
    """Whether a line of the same paragraph still belongs to the answer. After a whole sentence,
    that takes a plain paragraph with no list around it."""
    if line.block != previous.block:
        return False
    if not cues.ENDS_SENTENCE.search(previous.text):
        return True
    return not (line.depth or line.lead or _stands_out([previous]) or _stands_out([line]))


def _without_lead_in(line: Line) -> tuple[str, bool]:
    """The line without labels and introductions, and whether one marked it as the answer."""
    text, labelled = line.text, False
    if line.lead and not line.set_off and len(line.lead.split()) <= _LABEL_WORDS:
        rest = text.removeprefix(line.lead)
        separator = re.match(r"\s*[:：]\s*|\s+[-–—]\s+", rest)
        if (separator or line.lead.endswith((":", "："))) and not (
            is_remark(text) or cues.ASIDE_LABEL.match(text) or cues.ANSWER_LABEL.match(text)
        ):
            text = rest[separator.end() if separator else 0 :].strip()
    for _ in range(_MOST_LAYERS):
        if label := cues.ANSWER_LABEL.match(text) or _RESTATES.match(text):
            text, labelled = text[label.end() :], True
        elif length := _introduction(text):
            text, labelled = text[length:].strip(), True
        elif (eager := cues.INTERJECTION.match(text)) and "!" in eager[0] and text[eager.end() :]:
            text = text[eager.end() :]
        else:
            break
    return text, labelled


def _introduction(text: str) -> int:
    """The length of an introduction that runs into the answer on the same line."""
    for end in re.finditer(r"(?:[:：]|(?<=[a-z])[.!])\s+(?=\S)", text[:600]):
        head = text[: end.start()]
        if head.count('"') % 2 or is_remark(text):
            continue
        eager = cues.INTERJECTION.match(head)
        rest = head[eager.end() :] if eager else head
        about = cues.ABOUT_THE_TASK.search(rest) and not _SENTENCE_GAP.search(
            re.sub(r'".*"', "", rest)
        )
        offered = cues.OFFER.match(rest)
        if cues.PLAIN_OFFER.match(rest) or (about and (offered or end[0][0] in ":：")):
            return end.end()
        if eager and offered and end[0][0] == ":":
            return end.end()
    return 0


def _trimmed(text: str) -> str:
    """Without enclosing quotes, and without remarks that follow the analogy on its own line."""
    for _ in range(_MOST_LAYERS):
        before, text = text, unquoted(text.strip())
        end = quoted_start(text)
        rest = text[end:].lstrip(" .")
        whole = cues.ENDS_SENTENCE.search(text[max(0, end - 4) : end])
        if end and (is_remark(rest.lstrip("-–— ")) or (whole and rest.startswith(("- ", "– ")))):
            text = text[:end]
        for gap in _SENTENCE_GAP.finditer(text):
            if _remarks(text[gap.end() : gap.end() + 300]):
                text = text[: gap.start()]
                break
        text = _ASIDE_AT_END.sub("", text)
        if label := cues.ANSWER_LABEL.match(text):
            text = text[label.end() :]
        if text == before:
            break
    return text


def _remarks(text: str) -> bool:
    return bool(
        cues.EXPLAINS.match(text)
        or cues.CLOSES.match(text)
        or re.match(r"(?:Sentence|Answer|User|Human|Domain):", text)
    )
