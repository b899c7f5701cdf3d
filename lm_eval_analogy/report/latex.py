"""Tables as LaTeX floats that need no package, and fit a page's text block.

A table that is too wide or too long becomes several, each with the columns that name its rows.
"""

import math
import re
from collections.abc import Iterator, Sequence

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's \\, a bracket or a star would be read as its argument
        "*": "{*}",
    }
)
_LINE = 78
"""The digits of \\scriptsize that fill the text width of an article, with room to spare."""
_LINES = 52
_GAP = 1.5
_WIDEST, _PROSE, _LONGEST_WORD = 20, 36, 8
_FLOATS = 12
"""LaTeX holds only so many at a time."""


def _escaped(text: str) -> str:
    """A long word may break after punctuation, and a very long run of letters within it."""

    def breakable(word: str) -> str:
        whole = len(word) <= _LONGEST_WORD or re.fullmatch(r"[\d.,+\[\]-]+", word)
        pieces = [word] if whole else re.findall(r"[^\W_]{1,14}[\W_]?|[\W_]", word)
        return r"\allowbreak{}".join(piece.translate(_ESCAPES) for piece in pieces)

    return " ".join(map(breakable, text.split()))


def _width(head: str, cells: Sequence[str], numeric: bool) -> float:
    """A heading wraps at its underscores, and an interval goes under its figure."""
    runs = re.findall(r"[^\W\d_]{1,14}", " ".join([head, *cells]))
    unbroken = (len(run) + 0.6 * sum(map(str.isupper, run)) + 1.5 for run in runs)
    lines = [word for cell in cells for word in cell.split()] if numeric else cells
    longest = max(map(len, lines), default=0) + (not numeric)
    return max(4, min(longest, _PROSE if longest > _LINE * 2 else _WIDEST), *unbroken)


def _runs(sizes: dict[int, float], room: float) -> Iterator[list[int]]:
    run: list[int] = []
    for index, size in sizes.items():
        if run and sum(sizes[i] for i in run) + size > room:
            yield run
            run = []
        run.append(index)
    yield run


def floats(
    head: Sequence[str],
    body: Sequence[Sequence[str]],
    numeric: Sequence[bool],
    names: Sequence[int],
    title: str,
    caption: str,
) -> str:
    """`names` are the columns that say which row it is."""
    widths = [_width(text, [row[i] for row in body], numeric[i]) for i, text in enumerate(head)]
    others = {i: width + _GAP for i, width in enumerate(widths) if i not in names}
    parts: list[str] = []
    for group in _runs(others, _LINE - sum(widths[i] + _GAP for i in names)):
        columns = sorted([*names, *group])
        total = max(_LINE, sum(widths[i] + _GAP for i in columns))
        layout = "".join(rf"p{{{widths[i] / total:.3f}\linewidth}}" for i in columns)

        def line(row: Sequence[str], columns: Sequence[int] = columns) -> str:
            cells = (
                (r"\raggedleft " if numeric[i] else r"\raggedright ") + _escaped(row[i])
                for i in columns
            )
            return " & ".join(cells) + " \\tabularnewline\n"

        heights = {
            n: max(
                1,
                *(
                    math.ceil(len(row[i]) * (1 if numeric[i] else 1.25) / widths[i])
                    for i in columns
                ),
            )
            for n, row in enumerate(body)
        }
        for rows in _runs(dict(heights), _LINES):
            said = f"{title}, continued." if parts else f"{title}. {caption}"
            parts.append(
                ("\\clearpage\n" if parts and not len(parts) % _FLOATS else "")
                + f"\\begin{{table}}[htbp]\n\\caption{{{_escaped(said)}}}\n\\smallskip\\centering"
                "\\scriptsize\\setlength{\\tabcolsep}{2.5pt}\n"
                f"\\begin{{tabular}}{{{layout}}}\n\\hline\n{line(head)}\\hline\n"
                f"{''.join(line(body[n]) for n in rows)}\\hline\n\\end{{tabular}}\n\\end{{table}}\n"
            )
    return "\n".join(parts)
