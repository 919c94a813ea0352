"""Escapes users' text, so that a terminal or a CI runner cannot read it as a command."""

import json
import os
import re
import shlex

# CI runners obey `::error::` at the start of a line, and `##[error]` anywhere in one.
_LEADING_COMMAND = re.compile(r"^(\s*):(?=:)", re.MULTILINE)
_INLINE_COMMAND = re.compile(r"(##\w*)\[")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7e]")


def printable(text: str) -> str:
    """Spell out newlines, terminal escapes and other invisible characters."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return _INLINE_COMMAND.sub(r"\1\\[", shown)


def printable_lines(text: str) -> str:
    return without_leading_commands("\n".join(map(printable, text.split("\n"))))


def without_leading_commands(lines: str) -> str:
    return _LEADING_COMMAND.sub(r"\1\\:", lines)


def printable_json(text: str) -> str:
    """Escape control characters and CI commands in JSON, without changing what it decodes to."""
    shown = _BEYOND_ASCII.sub(
        lambda char: char[0] if char[0].isprintable() else json.dumps(char[0])[1:-1], text
    )
    return _INLINE_COMMAND.sub(r"\1\\u005b", shown)


def clipped(text: str, longest: int = 2_000) -> str:
    """Make text printable, and shorten it to at most `longest` characters."""
    shown = printable(text[: longest + 1])
    return shown if len(shown) <= longest else f"{shown[: longest - 3]}..."


def command(*words: str) -> str:
    """A driftgate command that is safe to paste into a shell, and to set between backticks."""
    return " ".join(("driftgate", *map(quoted, words)))


def quoted(word: str) -> str:
    """A name with invisible characters is spelt out, so that pasting it is safe and exact."""
    if printable(word) == word and "`" not in word:
        return shlex.quote(word)
    spelt = (
        chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in os.fsencode(word)
    )
    return f"$'{''.join(spelt)}'"
