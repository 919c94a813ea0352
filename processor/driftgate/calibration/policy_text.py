"""Tolerances written as the config takes them."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

import yaml

from driftgate.documents.result import Tolerance

if TYPE_CHECKING:
    from driftgate.gate.policy import ProjectPolicyConfig

_PLAIN = re.compile(r"\w[\w ./,%-]*", re.ASCII)
_SUFFIXES = {"rate": ("pt", 100)}
_UNFOLDED = 2**31


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if _PLAIN.fullmatch(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def setting(tolerance: Tolerance, unit: str) -> str:
    parts = []
    if tolerance.relative is not None:
        parts.append(f"{_digits(tolerance.relative * 100)}%")
    if tolerance.absolute is not None:
        suffix, scale = _SUFFIXES.get(unit, (unit, 1))
        parts.append(f"{_digits(tolerance.absolute * scale)}{suffix}")
    if tolerance.direction == "worse":
        parts.append("worse")
    return ", ".join(parts)


def policy_yaml(
    project: str, configured: "ProjectPolicyConfig", settings: Mapping[str, str]
) -> str:
    """The project's whole section, so that pasting it over the old one loses nothing."""
    section = configured.model_dump(exclude_none=True)
    section["tolerances"] = configured.tolerances | dict(settings)
    document = {"policy": {"projects": {project: section}}}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=_UNFOLDED)
    # A `#` can only be inside quotes. Escaped there, no name reads as a CI runner's command.
    return text.replace("#", r"\x23")


def _digits(number: float) -> str:
    return f"{Decimal(f'{number:.12g}'):f}"
