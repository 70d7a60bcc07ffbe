"""The first rows of a result as a table, in text and in HTML. Names and values are never markup or control codes."""

from __future__ import annotations

import html
from collections.abc import Sequence

ROWS = 20
_CELL_CHARACTERS = 60

Row = Sequence[object]


def as_text(names: Row, types: Row, rows: Sequence[Row]) -> str:
    lines = [[_cell(value) for value in row] for row in (names, types, *rows[:ROWS])]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(2, ["-" * width for width in widths])
    padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n".join([*padded, f"({_count(rows)})"])


def as_html(names: Row, types: Row, rows: Sequence[Row]) -> str:
    def line(row: Row, start: str, end: str) -> str:
        return "<tr>" + "".join(start + html.escape(_cell(value)) + end for value in row) + "</tr>"

    head = line(names, "<th>", "</th>") + line(types, "<td><small>", "</small></td>")
    body = "".join(line(row, "<td>", "</td>") for row in rows[:ROWS])
    # The classes keep a notebook from typesetting what stands between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{head}</thead><tbody>{body}</tbody></table>'
        f"<small>{_count(rows)}</small></div>"
    )


def _count(rows: Sequence[Row]) -> str:
    return f"the first {ROWS} rows" if len(rows) > ROWS else f"{len(rows)} row{'' if len(rows) == 1 else 's'}"


def _cell(value: object) -> str:
    text = "NULL" if value is None else str(value)
    if len(text) > _CELL_CHARACTERS:
        text = text[: _CELL_CHARACTERS - 1] + "…"
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
