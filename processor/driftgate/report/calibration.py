"""A calibration as text, and its tolerances in the form that the config takes."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING

import yaml

from driftgate.documents.calibration import Alarms, Calibration, Change, Proposal
from driftgate.documents.result import Tolerance
from driftgate.documents.wording import counted, moment
from driftgate.report import parts
from driftgate.report.terminal import Cell, Terminal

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
    section = configured.model_dump(exclude_defaults=True)
    section["tolerances"] = configured.tolerances | dict(settings)
    document = {"policy": {"projects": {project: section}}}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=_UNFOLDED)
    # A `#` can only be inside quotes. Escaped there, no name reads as a CI runner's command.
    return text.replace("#", r"\x23")


def _digits(number: float) -> str:
    return f"{Decimal(f'{number:.12g}'):f}"


def print_calibration(terminal: Terminal, calibration: Calibration) -> None:
    parts.heading(terminal, calibration.source, {"History": calibration.history})
    window = f"{calibration.window} window" if calibration.window else "service version"
    checks = counted(calibration.current.checks, "check")
    terminal.line(("Replay   ", "bold"), f"{checks}, each of one {window} against the one before")
    terminal.line()
    terminal.table(
        ["Metric", "Samples", "Drifts", "Current", "Proposed", "Widened for"],
        map(_metric, calibration.metrics),
        numeric=range(1, 5),
    )
    terminal.line()
    terminal.table(
        ["False alarms", "Drift", "Inconclusive"],
        [_rates("Current", calibration.current), _rates("Proposed", calibration.proposed)],
        numeric=range(1, 3),
    )
    terminal.line("Proposed is cross-validated: no check's own windows set its tolerances.")
    parts.section(
        terminal, "Real changes, which widened nothing", map(_change, calibration.changes)
    )
    parts.section(terminal, "Notes", calibration.notes)
    terminal.line()
    if calibration.policy is None:
        terminal.line("No tolerance needs to change.")
        return
    terminal.line(
        ("# Paste this into the config, merged with any policy there; then restart.", "bold")
    )
    for line in calibration.policy.splitlines():
        terminal.line(line)


def _metric(proposal: Proposal) -> list[Cell]:
    widened = proposal.proposed != proposal.current
    return [
        proposal.metric,
        f"{proposal.samples:,}",
        str(proposal.drifts),
        setting(proposal.current, proposal.unit),
        (setting(proposal.proposed, proposal.unit), "bold") if widened else "keep",
        proposal.widened_for or ("the total" if widened else ""),
    ]


def _rates(label: str, alarms: Alarms) -> list[Cell]:
    return [
        label,
        f"{alarms.drift} ({alarms.drift_rate:.0%})",
        f"{alarms.inconclusive} ({alarms.inconclusive_rate:.0%})",
    ]


def _change(change: Change) -> str:
    before, after = change.before.service_versions, change.after.service_versions
    if before == after:
        return f"By {moment(change.after.end)}: {change.description}"
    return f"Version {parts.versions(before)} to {parts.versions(after)}: {change.description}"
