"""The files that pages load, and the policy that lets them load nothing else."""

import base64
import gzip
import hashlib
import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

_OWN = Path(__file__).parent / "static"
PLOTLY = "plotly.min.js"
MEDIA_TYPES = {
    "pages.css": "text/css",
    "charts.js": "text/javascript",
    "icon.svg": "image/svg+xml",
    PLOTLY: "text/javascript",
}
# plotly.js adds this style element as it loads, and later an empty one that it fills by script.
_PLOTLY_STYLE = re.compile(rb'createElement\("style"\);[^`]{0,200}textContent=`([^`]*)`')


@dataclass(frozen=True)
class Asset:
    gzipped: bytes
    digest: str


@cache
def asset(name: str) -> Asset:
    content = _read(name)
    return Asset(gzip.compress(content, 6), hashlib.sha256(content).hexdigest()[:12])


def asset_url(name: str) -> str:
    """It changes with the content, so a browser may keep the file for good."""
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
    return (_OWN / name).read_bytes()
