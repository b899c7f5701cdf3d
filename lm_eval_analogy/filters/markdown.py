"""A reply's Markdown structure, as lines of plain text."""

import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

# Only structure and emphasis are read. Links, entities and escapes would rewrite a sentence.
_PARSER = MarkdownIt("zero").enable(
    ["blockquote", "fence", "heading", "hr", "list", "table", "emphasis", "backticks"]
)
_BLOCKS = MarkdownIt("zero").enable(["blockquote", "fence", "heading", "hr", "list", "table"])
_BLOCKS.disable("inline")
_MAY_HAVE_STRUCTURE = re.compile(r"^[^\w\"“'‘]|^\d|\n|\r")
# List markers that models write and CommonMark lacks: `**1.**`, `(1)`, `Analogy 1:`, `### 1.`, `•`.
_OTHER_MARKER = re.compile(
    r"^(?P<indent> {0,8})(?:[•–●▪◦](?=\s)|(?:#{1,6} )?(?P<bold>\*\*)?\(?"
    r"(?:(?:analogy|sentence|domain|option|example) #?)?(?P<number>\d{1,4})"
    r"(?:[.):](?!\d)|[、．）]| [-–](?= ))(?P<closed>(?(bold)\*\*))?) *",
    re.IGNORECASE | re.MULTILINE,
)
_LONGEST_MARKED_UP = 4000


@dataclass
class Line:
    text: str
    block: int
    """Lines of one paragraph have the same number."""
    heading: bool = False
    set_off: bool = False
    """It is emphasised from end to end, or stands in a block quote or a code fence."""
    lead: str = ""
    """The emphasised words with which it starts."""
    item: int | None = None
    """The top-level list item that holds it."""
    depth: int = 0
    """How many lists it is in."""
    numbered: bool = False


@dataclass
class Outline:
    lines: list[Line] = field(default_factory=list)
    rows: list[list[Line]] = field(default_factory=list)
    """The cells of its tables, the header's first."""


def _as_commonmark(marker: re.Match[str]) -> str:
    reopened = "**" if marker["bold"] and not marker["closed"] else ""
    return f"{marker['indent']}{'1.' if marker['number'] else '-'} {reopened}"


def plain(text: str, block: int = 0) -> Line:
    """One line without its emphasis. A star or an underscore inside a word is no emphasis."""
    text = text.strip()
    if len(text) > _LONGEST_MARKED_UP or not re.search(r"(?<![^\W_])[*_`]", text):
        return Line(text, block)
    runs: list[list[str]] = [[]]  # plain and emphasised text take turns
    depth = 0
    for token in _PARSER.parseInline(text)[0].children or ():
        is_code = token.type == "code_inline"
        depth += token.nesting
        if token.content:
            if bool(depth or is_code) == len(runs) % 2:
                runs.append([])
            runs[-1].append(token.content)
    parts = ["".join(run) for run in runs]
    outside = "".join(parts[::2])
    lead = parts[1] if len(parts) > 1 and not parts[0] else ""
    # A pair of stars that the parser leaves, as in `**Label:**text`, is still no part of the text.
    whole = "".join(parts).replace("**", "").strip()
    return Line(whole, block, set_off=not any(map(str.isalnum, outside)), lead=lead.strip())


def outline(text: str) -> Outline:
    if not _MAY_HAVE_STRUCTURE.search(text) and not _OTHER_MARKER.match(text):
        return Outline([plain(text)] if text else [])
    text = _OTHER_MARKER.sub(_as_commonmark, text)
    found, inside, items, numbered = Outline(), list[str](), 0, False
    for block, token in enumerate(_BLOCKS.parse(text)):
        if token.nesting > 0:
            inside.append(token.tag)
            if token.tag == "li" and inside.count("li") == 1:
                items, numbered = items + 1, "ol" in inside
            elif token.tag == "tr":
                found.rows.append([])
        elif token.nesting < 0:
            inside.pop()
        elif "tr" in inside:
            found.rows[-1].append(plain(token.content))
        else:
            for line in (plain(part, block) for part in token.content.split("\n") if part.strip()):
                line.heading = bool(inside) and inside[-1].startswith("h")
                line.set_off |= token.type == "fence" or "blockquote" in inside
                line.depth = inside.count("li")
                if line.depth:
                    line.item, line.numbered = items, numbered
                found.lines.append(line)
    return found
