"""A backtest as text, and its policy in the form that the config takes."""

import re
from decimal import Decimal
from typing import TYPE_CHECKING

import yaml

from driftgate.documents.calibration import Alarms, Calibration, Cause, Change
from driftgate.documents.result import Tolerance
from driftgate.documents.wording import counted, moment
from driftgate.report import parts
from driftgate.report.terminal import Cell, Terminal

if TYPE_CHECKING:
    from driftgate.gate.policy import ProjectPolicyConfig

_PLAIN = re.compile(r"\w[\w ./,%-]*", re.ASCII)
_UNFOLDED = 2**31
_RATES = ("Checks", "Drift", "Inconclusive", "Red")
_MOST_CHANGES = 5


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
        parts.append(f"{_digits(tolerance.absolute)}{unit}")
    if tolerance.direction == "worse":
        parts.append("worse")
    return ", ".join(parts)


def policy_yaml(project: str, section: "ProjectPolicyConfig") -> str:
    """The project's whole section, so that pasting it over the old one loses nothing."""
    document = {"policy": {"projects": {project: section.model_dump(exclude_defaults=True)}}}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=_UNFOLDED)
    # A `#` can only be inside quotes. Escaped there, no name reads as a CI runner's command.
    return text.replace("#", r"\x23")


def _digits(number: float) -> str:
    return f"{Decimal(f'{number:.12g}'):f}"


def print_calibration(terminal: Terminal, result: Calibration) -> None:
    parts.heading(terminal, result.source, {"Pinned": result.pinned, "Checked": result.history})
    terminal.line()
    rows = {
        "Pinned version": result.current,
        "Other versions": result.other_versions,
        "With the policy": result.proposed,
    }
    terminal.table(
        [f"Windows of {result.window}" if result.window else "Runs", *_RATES],
        [_rates(label, alarms) for label, alarms in rows.items() if alarms and alarms.checks],
        numeric=range(1, 5),
    )
    if result.catches:
        terminal.line()
        terminal.table(
            ["Made worse", "By", "Drift", "Passes"],
            [
                [e.quantity, f"{e.worse_by:.0%}", f"{e.drift_rate:.0%}", f"{e.pass_rate:.0%}"]
                for e in sorted(result.catches, key=lambda each: each.quantity)
            ],
            numeric=range(1, 4),
        )
    parts.section(terminal, "What made it red", map(_cause, result.causes))
    changes = list(map(_change, result.changes[:_MOST_CHANGES]))
    if more := len(result.changes) - len(changes):
        changes.append(f"And {more} more, which --format json lists.")
    parts.section(terminal, "Red in other versions, which may be real changes", changes)
    parts.section(terminal, "What to do", result.advice)
    parts.section(terminal, "Notes", result.notes)
    if result.policy:
        terminal.line()
        terminal.line(
            ("# Paste this into the config, merged with any policy there; then restart.", "bold")
        )
        for line in result.policy.splitlines():
            terminal.line(line)


def _rates(label: str, alarms: Alarms) -> list[Cell]:
    counts = (alarms.checks, alarms.drift, alarms.inconclusive)
    return [label, *map(str, counts), (f"{alarms.red_rate:.0%}", "bold")]


def _cause(cause: Cause) -> str:
    row = f" of {cause.dimension} {cause.name}" if cause.dimension else ""
    return f"{cause.metric}{row}, in {counted(cause.checks, 'check')}"


def _change(change: Change) -> str:
    version = parts.versions(change.after.service_versions)
    return f"Version {version}, by {moment(change.after.end)}: {change.description}"
