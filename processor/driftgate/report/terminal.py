"""Writes lines and tables to a terminal, and escapes users' text on the way."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from driftgate.report.escaping import printable, without_leading_commands

Cell = str | tuple[str, str]
"""A cell is plain text, or a pair of text and its style."""

_GAP = 2
_LONGEST_UNBROKEN = 24


class Terminal:
    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        self._console = Console(file=self._stream)
        self._width = self._console.width

    def line(self, *parts: Cell) -> None:
        """Write one line without wrapping it, so that it can be searched for and copied."""
        self._write(Text.assemble(*map(_text, parts)), soft_wrap=True)

    def entry(self, text: str) -> None:
        """Write one indented item of a list."""
        self.line(f"  {text}")

    def link(self, label: str, url: str) -> None:
        self.line((f"{label:<9}", "bold"), url)

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, numeric: range = range(0)
    ) -> None:
        """Write a table. Cells wrap to fit, and a table that is still too wide is never cut."""
        cells = [[_text(cell) for cell in row] for row in rows]
        columns = [[name, *(row[at].plain for row in cells)] for at, name in enumerate(headings)]
        widths = _fit(columns, self._width)
        table = Table(box=None, pad_edge=False, header_style="bold")
        for at, (name, width) in enumerate(zip(headings, widths, strict=True)):
            justify: JustifyMethod = "right" if at in numeric else "left"
            table.add_column(Text(printable(name)), justify=justify, overflow="fold", width=width)
        for row in cells:
            table.add_row(*row)
        self._console.width = _span(widths)
        self._write(table, soft_wrap=False)

    def _write(self, content: RenderableType, *, soft_wrap: bool) -> None:
        with self._console.capture() as captured:
            self._console.print(content, soft_wrap=soft_wrap, crop=False)
        lines = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
        self._stream.write(without_leading_commands(lines))


def _text(cell: Cell) -> Text:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return Text(printable(text), style)


def _fit(columns: list[list[str]], room: int) -> list[int]:
    """Choose column widths that fit `room`, because Rich would drop whole columns instead."""
    widths = [min(max(map(cell_len, texts)), room) for texts in columns]
    words = [max(cell_len(word) for text in texts for word in text.split(" ")) for texts in columns]
    least = [min(word, _LONGEST_UNBROKEN) for word in words]
    widths = list(map(max, widths, least))
    while _span(widths) > room and widths != least:
        widths[max(range(len(widths)), key=lambda at: widths[at] - least[at])] -= 1
    return widths


def _span(widths: list[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)
