"""A calibration as text. The policy comes last, ready to paste."""

from driftgate.calibration.policy_text import setting
from driftgate.documents.calibration import Alarms, Calibration, Change, Proposal
from driftgate.report import parts
from driftgate.report.terminal import Cell, Terminal
from driftgate.wording import counted, moment


def print_calibration(page: Terminal, calibration: Calibration) -> None:
    parts.heading(page, calibration.source, {"History": calibration.history})
    window = f"{calibration.window} window" if calibration.window else "service version"
    checks = counted(calibration.current.checks, "check")
    page.line(("Replay   ", "bold"), f"{checks}, each of one {window} against the one before")
    page.line()
    page.table(
        ["Metric", "Samples", "Drifts", "Current", "Proposed", "Widened for"],
        map(_metric, calibration.metrics),
        numeric=range(1, 5),
    )
    page.line()
    page.table(
        ["False alarms", "Drift", "Inconclusive"],
        [_rates("Current", calibration.current), _rates("Proposed", calibration.proposed)],
        numeric=range(1, 3),
    )
    page.line("Proposed is cross-validated: no check's own windows set its tolerances.")
    parts.section(page, "Real changes, which widened nothing", map(_change, calibration.changes))
    parts.section(page, "Notes", calibration.notes)
    page.line()
    if calibration.policy is None:
        page.line("No tolerance needs to change.")
        return
    page.line(("# Paste this into the config, merged with any policy there; then restart.", "bold"))
    for line in calibration.policy.splitlines():
        page.line(line)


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
