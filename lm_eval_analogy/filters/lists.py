"""Splitting one reply that lists several analogies, or the domains of a plan."""

import re
from collections.abc import Sequence
from dataclasses import replace

from lm_eval_analogy.filters import cues
from lm_eval_analogy.filters.clean import (
    analogy_in,
    answer_of,
    is_remark,
    is_talk,
    is_title,
    refuses,
    without_topic,
)
from lm_eval_analogy.filters.markdown import Line, outline
from lm_eval_analogy.filters.quotes import unquoted
from lm_eval_analogy.filters.structured import json_texts, table_column
from lm_eval_analogy.metrics.copies import is_copy
from lm_eval_analogy.records import Extraction

Item = list[Line]
_TOPIC_AT_END = re.compile(r"\s?[(\[][^()\[\]]{1,40}[)\]](\.?)$")
_CHANCE = r"[<≈~]? ?(?:0?\.\d{1,6}|\d{1,3}(?:\.\d{1,6})? ?%)"
_PROBABILITY = re.compile(
    rf"(?: [-–—|])? ?(?:[(\[](?:(?:probability|prob\.?|p) ?[:=]? ?)?{_CHANCE}(?: probability)?[)\]]"
    rf"|probability ?[:=] ?{_CHANCE})\.?$|^[(\[]{_CHANCE}[)\]]:? ",
    re.IGNORECASE,
)
_NAME = re.compile(r"(?:domain\s*:\s*)?(.*?)\.?(?:[:：]\s|:$| [-–—] | \(|$)", re.IGNORECASE)


def extract_list(reply: str | None, source: str = "") -> Extraction:
    """The analogies of a numbered, bulleted, tabled or JSON list, or of one to a line.

    A last item that was cut off is dropped. Our models say whether they hit the token limit. From
    another backend, an item counts as cut off if it alone lacks closing punctuation.
    """
    answer = answer_of(reply)
    if refuses(answer):
        return Extraction([], refused=True)
    items, reaches_end = _items(answer, source, names=False)
    texts = [unquoted(_PROBABILITY.sub("", analogy_in(item, source))) for item in items]
    for strip in (without_topic, _without_last_topic):
        # One sentence may have a colon or end in brackets. When most do, they name the domain.
        bare = [unquoted(strip(text)) for text in texts]
        if 2 * sum(a != b for a, b in zip(texts, bare, strict=True)) > max(2, len(texts)):
            texts = bare
    wrapped = _letters(answer) > sum(map(_letters, texts)) or "**" in answer
    return Extraction(_complete(texts, reply, reaches_end), wrapped=wrapped)


def domains_in(reply: str | None) -> list[str]:
    """The names that a plan lists, without what it says about each."""
    answer = answer_of(reply)
    items, reaches_end = ([], False) if refuses(answer) else _items(answer, "", names=True)
    matches = (_NAME.match(unquoted(item[0].text)) for item in items)
    names = [unquoted(match[1].strip()) for match in matches if match]
    return _complete(names, reply, reaches_end)


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _without_last_topic(text: str) -> str:
    return _TOPIC_AT_END.sub(r"\1", text)


def _complete(texts: list[str], reply: str | None, reaches_end: bool) -> list[str]:
    truncated = getattr(reply, "truncated", None)
    if truncated is None:
        ended = [bool(cues.ENDS_SENTENCE.search(text)) for text in texts]
        truncated = len(texts) > 1 and all(ended[:-1]) and not ended[-1]
    if truncated and reaches_end and not (reply or "").rstrip(" ").endswith("\n"):
        texts = texts[:-1]
    return list(filter(None, texts))


def _items(answer: str, source: str, names: bool) -> tuple[list[Item], bool]:
    """Each item's lines, and whether the last item runs to the end of the reply."""
    if (texts := json_texts(answer, names)) is not None:
        return [lines for text in texts if (lines := outline(text).lines)], False
    found = outline(_unfolded(unquoted(answer)))
    if cells := table_column(found.rows, names):
        return [[cell] for cell in cells if cell.text], not answer.endswith("|")
    lines = found.lines
    numbered = any(line.numbered for line in lines)
    if any(line.depth for line in lines):
        items = _listed(lines, numbered)
    else:
        items = _one_to_a_line(lines, source, names)
    unfinished_marker = re.search(r"\n\W*\d*\W*$", answer[-20:])
    return items, bool(items) and items[-1][-1].text == lines[-1].text and not unfinished_marker


def _listed(lines: Sequence[Line], numbered: bool) -> list[Item]:
    """An item that is only a title also takes what stands between it and the next item."""
    items: list[Item] = []
    current, awaits = None, False
    for line in lines:
        if line.depth and line.numbered == numbered and line.item != current:
            items.append([])
            current, awaits = line.item, True
        if line.item == current and items:
            items[-1].append(line)
        elif awaits and not is_remark(line.text):
            items[-1].append(replace(line, depth=1))
        elif items and _starts_turn(line):
            break
        else:
            continue
        awaits = awaits and (is_title(line) or bool(cues.ASIDE_LABEL.match(line.text)))
    return items


def _starts_turn(line: Line) -> bool:
    return bool(cues.NEW_TURN.match(line.text)) or line.text.startswith("Sentence:")


def _one_to_a_line(lines: Sequence[Line], source: str, names: bool) -> list[Item]:
    items: list[Item] = []
    for line in lines:
        if cues.NEW_TURN.match(line.text):
            break
        sentence = bool(cues.ENDS_SENTENCE.search(line.text))
        aside = cues.ASIDE_LABEL.match(line.text) or (line.set_off and is_title(line))
        if names:
            skipped = sentence and len(line.text.split()) > 4 and not re.search(": | - ", line.text)
        else:
            skipped = bool(aside) or (not items and is_copy(line.text, source))
        title = line.heading and not sentence
        if not (skipped or title or is_remark(line.text) or is_talk(line.text)):
            items.append([line])
    return items


def _unfolded(text: str) -> str:
    """A numbered list that was written on one line, as several."""
    starts: list[int] = []
    for number in re.finditer(r"(?<!\S)(\d{1,4})[.)] ", text) if "\n" not in text else ():
        if int(number[1]) == len(starts) + 1:
            starts.append(number.start())
    if len(starts) < 2:
        return text
    return "\n".join(text[a:b] for a, b in zip(starts, [*starts[1:], len(text)], strict=True))
