"""A window's figures become a baseline, and one baseline replaces another."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from driftgate.cases.comparing import describe_change, passing
from driftgate.documents.baseline import Baseline
from driftgate.documents.cases import Case
from driftgate.documents.figures import ABSENT, Figures
from driftgate.documents.source import describe_source, normalise_source
from driftgate.documents.wording import by_reason, counted, listed, movement
from driftgate.errors import NotPinnedError
from driftgate.gate.gating import baseline_of, mark_gated
from driftgate.gate.metrics import USAGE_RATIOS, has_client_errors, unit_of
from driftgate.gate.policy import Policy
from driftgate.kernels.compiling import Array
from driftgate.measure.names import templated

_FEWEST_REQUESTS = 15


def pin(
    figures: Figures, policy: Policy, at: datetime, cases: Mapping[str, Case] | None = None
) -> Baseline:
    marked = mark_gated(figures, policy)
    if not (passing(cases or {}) or any(figure.gated for figure in marked.metrics.values())):
        reasons = "; ".join(by_reason((name, each.reason) for name, each in marked.metrics.items()))
        raise NotPinnedError(
            f"Nothing was pinned, because no metric could be gated "
            f"({reasons or 'none of the spans is a request'}). "
            "Send more traffic, or widen the window."
        )
    return replace(baseline_of(marked, at), cases=dict(cases or {}))


def with_request_usage(
    baseline: Baseline, operations: Sequence[str], usage: Mapping[str, Array]
) -> Baseline:
    """Adds what sampled requests spent: each operation's mean, and how far they vary from it."""
    names, of_request, sizes = np.unique(operations, return_inverse=True, return_counts=True)
    freedom = len(operations) - len(names)
    if freedom < _FEWEST_REQUESTS:
        return baseline
    means = {key: np.bincount(of_request, values) / sizes for key, values in usage.items()}
    metrics = dict(baseline.metrics)
    for name, (above, below) in USAGE_RATIOS.items():
        if name in metrics and (total := usage[above].mean()):
            rest = usage[above] - means[above][of_request]
            if below:
                rest -= (usage[below] - means[below][of_request]) * total / usage[below].mean()
            share = np.sqrt(rest @ rest / freedom) / total
            metrics[name] = replace(metrics[name], request_deviation=float(f"{share:.3g}"))
    number = {name: at for at, name in enumerate(names.tolist())}
    rows = [
        replace(row, per_request={k: float(f"{v[number[row.name]]:.4g}") for k, v in means.items()})
        if row.dimension == "operation" and row.name in number
        else row
        for row in baseline.breakdown
    ]
    return replace(baseline, metrics=metrics, breakdown=rows)


def gated_names(baseline: Baseline) -> list[str]:
    return [name for name, figure in baseline.metrics.items() if figure.gated]


def losses(old: Baseline, new: Baseline) -> list[str]:
    """What would stop being checked."""
    kept = gated_names(new)
    lost = [
        f"{name} ({_why_ungated_in(new, name)})" for name in gated_names(old) if name not in kept
    ]
    if old.cases and not new.cases:
        lost.append(counted(len(old.cases), "case"))
    elif passing(old.cases) and not passing(new.cases):
        lost.append(f"{counted(passing(old.cases), 'case')} (none passes now)")
    return lost


def changes(old: Baseline, new: Baseline) -> list[str]:
    lines = []
    before, after = normalise_source(old.source), normalise_source(new.source)
    if before != after:
        lines.append(f"source: from {describe_source(before)} to {describe_source(after)}")
    if set(old.window.service_versions) != set(new.window.service_versions):
        lines.append(
            f"service versions: from {listed(old.window.service_versions)} "
            f"to {listed(new.window.service_versions)}"
        )
    for name in old.metrics | new.metrics:
        if change := _metric_change(name, old, new):
            lines.append(f"{name}: {change}")
    if old.cases != new.cases:
        lines.append(f"cases: {describe_change(old.cases, new.cases)}")
    return lines


def _why_ungated_in(baseline: Baseline, name: str) -> str:
    figure = baseline.metrics.get(name)
    return "not measured" if figure is None else figure.reason or "no reason is given"


def _metric_change(name: str, old: Baseline, new: Baseline) -> str:
    before, after = old.metrics.get(name, ABSENT), new.metrics.get(name, ABSENT)
    parts = []
    if before.definition and after.definition and before.definition != after.definition:
        parts.append("its definition changed")
    elif before.value is not None and after.value is not None and before.value != after.value:
        parts.append(movement(before.value, after.value, unit_of(name, after)))
    if before.gated and not after.gated:
        parts.append(f"no longer gated ({_why_ungated_in(new, name)})")
    if after.gated and not before.gated:
        parts.append("now gated")
    return ", ".join(parts)


def with_todays_names(baseline: Baseline, figures: Figures) -> Baseline:
    """Drops the rows of a version 1 baseline whose spans are now read in another way.

    Those have other names, or have 4xx replies, which version 1 timed. Its totals still gate, and
    the operations are listed as new.
    """
    if baseline.version > 1:
        return baseline
    refused = {row.name for row in figures.breakdown if has_client_errors(row.metrics)}
    rows = [
        row
        for row in baseline.breakdown
        if row.dimension == "model" or (_is_current(row.name) and row.name not in refused)
    ]
    return replace(baseline, breakdown=rows)


def _is_current(name: str) -> bool:
    return name == templated(name) and not re.fullmatch(r"(HTTP )?[A-Z]{3,7}", name)
