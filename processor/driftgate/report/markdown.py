"""Formats a check's verdict and evidence as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from urllib.parse import quote

from driftgate.documents.result import CheckResult
from driftgate.report.check import print_evidence, verdict_title
from driftgate.report.escaping import clipped
from driftgate.report.terminal import Cell, Terminal

MOST_BYTES = 60_000
"""The report must fit a pull request's comment, which GitHub limits to 65,536 characters."""

_CUT = "\nThe rest did not fit; `--format json` has it all.\n"
_IN_A_LINK = ":/?&=%+[]"
_MARKS = {"pass": "✅", "drift": "❌"}
_WORD = re.compile(r"`(driftgate [^`]+)`([.,;]?)(?!\S)|\S+")
# Matches words that need no escaping: harmless characters, a dollar amount, a time or an arrow.
_PLAIN = re.compile(
    r"""(?!.*www\.)
    (?: [^\W_] | (?<=[^\W_])_(?=[^\W_]) | [-+±.,;'"()%/=?] | (?<=\d):(?=\d\d(?::\d\d|Z)) )+ :?
    | [-+±(]* \$[\d.,]+ [),;]*
    | ->""",
    re.VERBOSE | re.IGNORECASE,
)
_BLOCK_MARKER = re.compile(r"^(\d*)([-+=.)])")


def as_markdown(result: CheckResult, most_bytes: int = MOST_BYTES) -> str:
    terminal = _Markdown()
    terminal.lines += [
        f"### {_MARKS.get(result.verdict, '⚠️')} driftgate: {verdict_title(result)}",
        "",
    ]
    terminal.line(result.summary)
    terminal.line()
    print_evidence(terminal, result)
    whole = ("\n".join(terminal.lines).rstrip() + "\n").encode()
    if len(whole) <= most_bytes:
        return whole.decode()
    return whole[: whole.rfind(b"\n", 0, most_bytes - len(_CUT)) + 1].decode() + _CUT


class _Markdown(Terminal):
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._in_paragraph = False

    def line(self, *parts: Cell) -> None:
        if not parts:
            self._end_block()
            return
        self._add_line(_unmarked(_inline(parts)))

    def link(self, label: str, url: str) -> None:
        target = "#".join(quote(part, safe=_IN_A_LINK) for part in url.split("#", 1))
        self._add_line(f"[{label}]({target})")

    def _add_line(self, markdown: str) -> None:
        if self._in_paragraph:
            self.lines[-1] += "  "  # Two trailing spaces make a line break.
        else:
            self._end_block()
        self.lines.append(markdown)
        self._in_paragraph = True

    def entry(self, text: str) -> None:
        self.lines.append(f"- {_unmarked(_as_text(text))}")
        self._in_paragraph = False

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[Cell]], *, numeric: range = range(0)
    ) -> None:
        self._end_block()
        alignment = ["--:" if at in numeric else "---" for at in range(len(headings))]
        for cells in (headings, alignment, *rows):
            texts = alignment if cells is alignment else [_inline([cell]) for cell in cells]
            self.lines.append("| " + " | ".join(text.replace("|", r"\|") for text in texts) + " |")

    def _end_block(self) -> None:
        if self.lines[-1]:
            self.lines.append("")
        self._in_paragraph = False


def _inline(parts: Iterable[Cell]) -> str:
    pieces = []
    for bold, run in groupby(parts, lambda part: not isinstance(part, str) and "bold" in part[1]):
        text = _as_text("".join(part if isinstance(part, str) else part[0] for part in run))
        pieces.append(f"**{text}**" if bold else text)
    return " ".join(pieces)


def _as_text(text: str) -> str:
    """Set risky words as code, because a backslash would not stop a link, mention or emoji."""
    return _WORD.sub(_word, clipped(text).strip())


def _word(match: re.Match[str]) -> str:
    word = match[0]
    if match[1] or _PLAIN.fullmatch(word):
        return word
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    padding = " " if "`" in word else ""
    return f"{fence}{padding}{word}{padding}{fence}"


def _unmarked(text: str) -> str:
    """Escape a leading marker, so that the text cannot start a list, a rule or a heading."""
    return _BLOCK_MARKER.sub(r"\1\\\2", text)
