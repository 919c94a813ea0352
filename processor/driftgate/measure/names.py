"""Takes ids and free text out of span names, so that alike work shares one name."""

import re

import numpy as np

from driftgate.otlp.ids import next_id

_VERBS = "select|insert|update|delete|merge|replace|upsert|with|create|alter|drop|call|exec|copy"
_STATEMENT = re.compile(
    r"\W*(select\s.*\bfrom\s.*[=(,*']|select\s+[*'\d].*|select\s.*,.*\bfrom\s|insert\s+into\s"
    r"|update\s+\S+\s+set\s|delete\s+from\s|with\s+\w+\s+as\s*\().*",
    re.I | re.S,
)
_COMMENT = re.compile(r"/\*.*?(\*/|$)|--[^\n]*", re.S)
_LITERAL = re.compile(r"'|\$\w*\$|[=(,]\s*\"")
_TABLE = re.compile(r"(?:\b(?:from|into)|^\s*update)\s+([\w.\"`\[\]{}]+)", re.I)
# The names that instrumentations give: `SELECT shop.items`, `find users` and `shop.find`.
_SUMMARY = re.compile(rf"(?:(?:(?i:{_VERBS})|[a-z][\w.]*) )?(?:[\w.-]|\{{id\}})+")
_WORD = re.compile(r"[A-Za-z_][\w.]*")
_QUERY = re.compile(r"(/[^\s?#]*)[?#].*", re.S)
_USER = re.compile(r"(?<=://)[^\s/]*@")
_URL = re.compile(r"\b\w+://([^\s/]*).*", re.S)
# A name ends where a value or a sentence seems to start.
_VALUE = re.compile(r"""(: (?!\{\w+\})|[="'`?\n]|(?<![/\[])[(\[]|\{(?!\w+\})|[^\s@]+@).*""", re.S)
_MOST_WORDS, _LONGEST_STEP = 4, 100


def templated(name: str) -> str:
    """The name with `{id}` for each id, as the scanner finds them: `GET /orders/{id}`."""
    raw = name.encode(errors="replace")
    data, kept, at = np.frombuffer(raw, np.uint8), [], 0
    while True:
        start, stop = next_id(data, at, len(raw))
        kept.append(raw[at:start])
        if start == len(raw):
            return b"{id}".join(kept).decode()
        at = stop


def without_literals(name: str, *, of_database: bool) -> str:
    """Cuts a statement down to its verb and table, and takes the query and user out of a URL."""
    if not (of_database or _STATEMENT.fullmatch(name)):
        return _USER.sub("", _QUERY.sub(r"\1", name))
    if _SUMMARY.fullmatch(name):
        return name
    code = _LITERAL.split(_COMMENT.sub(" ", name), maxsplit=1)[0]
    verb, table = _WORD.search(code), _TABLE.search(code)
    if not verb:
        return "query"
    is_sql = re.fullmatch(_VERBS, verb[0], re.I)
    return f"{verb[0]} {re.sub(r'[^A-Za-z0-9_.{}]', '', table[1])}" if table and is_sql else verb[0]


def step_name(name: str) -> str:
    """What the trace sample keeps of a name that is already `without_literals`.

    A URL leaves its host. A name that is as long as a sentence leaves its first word.
    """
    words = _VALUE.sub("", _URL.sub(r"\1", name)).split()
    return " ".join(words if len(words) <= _MOST_WORDS else [words[0], "…"])[:_LONGEST_STEP]
