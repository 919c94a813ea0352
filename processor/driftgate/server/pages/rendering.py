"""Renders the pages' templates with every value escaped, and loads their static files."""

import base64
import gzip
import hashlib
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from driftgate.documents import wording
from driftgate.gate.metrics import METRICS, unit_of
from driftgate.report import causes, parts
from driftgate.report.check import delta_cell, sensitivity_line, tolerance_cell, typical_line
from driftgate.report.escaping import command, printable
from driftgate.server.pages import panels
from driftgate.server.pages.query import project_link

SAFE_HEADERS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


_STATIC = Path(__file__).parent / "static"
PLOTLY = "plotly.min.js"
MEDIA_TYPES = {
    "pages.css": "text/css",
    "charts.js": "text/javascript",
    "icon.svg": "image/svg+xml",
    PLOTLY: "text/javascript",
}
# plotly.js adds this style element as it loads, and later an empty one that it fills by script.
_PLOTLY_STYLE = re.compile(rb'createElement\("style"\);[^`]{0,200}textContent=`([^`]*)`')


def render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    headers = {"Content-Security-Policy": content_security_policy(), "Cache-Control": "no-store"}
    body = _templates().get_template(template).render(values)
    return HTMLResponse(body, status, headers | SAFE_HEADERS)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.globals.update(
        asset_url=asset_url,
        project_link=project_link,
        command=command,
        counted=wording.counted,
        unit_of=unit_of,
        typical_line=typical_line,
        sensitivity_line=sensitivity_line,
        cause_groups=causes.groups,
        METRICS=METRICS,
        panels=panels,
    )
    templates.filters.update(
        value=parts.value,
        versions=parts.versions,
        delta=delta_cell,
        allowed=tolerance_cell,
        number="{:,}".format,
        when=_when,
        duration=wording.duration,
        prose=_prose,
    )
    return templates


def _as_text(value: object) -> object:
    """Spell out the invisible characters in a value, as the terminal output does."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(sentence: str) -> Markup:
    """Escape a message, and mark up the commands that it quotes as code."""
    first, *rest = printable(sentence).split("`driftgate ")
    marked = Markup.escape(first)
    for piece in rest:
        words, closing, after = piece.partition("`")
        form = "<code>driftgate {}</code>{}" if closing else "`driftgate {}{}"
        marked += Markup(form).format(words, after)
    return marked


def _when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


@dataclass(frozen=True)
class Asset:
    gzipped: bytes
    digest: str


@cache
def asset(name: str) -> Asset:
    content = _read(name)
    return Asset(gzip.compress(content, 6), hashlib.sha256(content).hexdigest()[:12])


def asset_url(name: str) -> str:
    """Return a URL that changes with the content, so that a browser can cache the file for good."""
    return f"static/{name}?v={asset(name).digest}"


@cache
def content_security_policy() -> str:
    styles = [b"", *_PLOTLY_STYLE.findall(_read(PLOTLY))]
    hashes = (base64.b64encode(hashlib.sha256(style).digest()).decode() for style in styles)
    allowed = " ".join(f"'sha256-{each}'" for each in hashes)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {allowed}; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


def _read(name: str) -> bytes:
    if name == PLOTLY:  # Only this file of the package is used, so it is never imported.
        place = distribution("plotly").locate_file(f"plotly/package_data/{PLOTLY}")
        return Path(str(place)).read_bytes()
    return (_STATIC / name).read_bytes()
