"""Puts a drift's causes, places and example traces into words."""

from collections.abc import Iterator, Sequence

from driftgate.documents.causes import Cause, Example, Place
from driftgate.documents.figures import Source
from driftgate.documents.result import CheckResult, Finding
from driftgate.documents.wording import amount, listed, moment
from driftgate.report.escaping import printable
from driftgate.report.terminal import Terminal

_LONGEST_NAME, _LONGEST_IN_CLOSING = 120, 40
_MOST_GROUPS = 3
_SAME_COUNT = 0.05


def traced(findings: Sequence[Finding]) -> list[Finding]:
    """The findings that traces say something about, the most telling first."""
    found = [each for each in findings if each.causes or each.places or each.examples]
    return sorted(found, key=lambda each: (not each.causes, not (each.causes or each.places)))


def closing_words(findings: Sequence[Finding], source: Source) -> list[str]:
    """Wordings of the first cause and place for the closing line, the fullest first."""
    if not (found := traced(findings)):
        return []
    causes, places = found[0].causes, found[0].places
    where = f" Mostly in {_place_name(places[0], source, _LONGEST_IN_CLOSING)}." if places else ""
    if not causes:
        return [where] if where else []
    cause = causes[0]
    name = _step_name(cause, source, _LONGEST_IN_CLOSING)
    note = ", at the provider" * cause.is_provider + ", after its release" * bool(cause.released_at)
    full = f" Cause: {name}: {_movement(cause)}{note}."
    return [*dict.fromkeys([full + where, full, f" Cause: {name}."])]


def groups(result: CheckResult) -> list[tuple[str, list[str], list[tuple[str, Example]]]]:
    """A title, lines and labelled traces for each thing that went wrong: time, cost or failures."""
    titles = {"ms": "Where the time went", "rate": "Where requests failed"}
    firsts: dict[tuple[str, ...], Finding] = {}
    for each in traced(result.decisive):
        title = titles.get(each.unit, "Where the cost went")
        if each.causes or all(key[0] != title for key in firsts):
            firsts.setdefault((title, *(cause.operation for cause in each.causes[:1])), each)
    usual = "Control" if result.against_version else "Pinned"
    return [
        (
            key[0] if each.causes or each.places else "Traces that show it",
            [*trace_lines(each, result.source)],
            [("Trace", one) for one in each.examples]
            + [(usual, one) for one in filter(None, [each.baseline_example])],
        )
        for key, each in list(firsts.items())[:_MOST_GROUPS]
    ]


def print_causes(terminal: Terminal, result: CheckResult) -> None:
    for title, lines, examples in groups(result):
        terminal.line()
        terminal.line((title, "bold"))
        for line in lines:
            terminal.entry(line)
        for label, each in examples:
            if each.url:
                terminal.link(label, each.url)
            else:
                terminal.line((f"{label:<9}", "bold"), each.trace_id)
    if result.began_at:
        terminal.line()
        terminal.line(f"The change began at about {moment(result.began_at)}.")


def trace_lines(finding: Finding, source: Source | None) -> Iterator[str]:
    for cause in finding.causes:
        line = f"{_step_name(cause, source)}: {_movement(cause)}"
        if cause.operation != cause.step:
            line += f" of {_short(cause.operation, _LONGEST_NAME)}"
        if cause.is_provider:
            line += "; the model, calls and tokens are the same, so the provider got slower"
        if cause.released_at:
            line += f"; it had a release at {moment(cause.released_at)}"
            line += f" (version {listed(cause.versions, 3)})"
        elif cause.versions:
            line += f"; it had no release (still version {listed(cause.versions, 3)})"
        yield line
    for place in finding.places:
        yield (
            f"{_place_name(place, source)}: {place.share:.0%} of {place.requests:,} sampled "
            f"requests {'were slow' if place.trouble == 'slow' else 'failed'}, "
            f"against {place.share_elsewhere:.0%} elsewhere"
        )


def _step_name(cause: Cause, source: Source | None, longest: int = _LONGEST_NAME) -> str:
    name = _short(" ".join(filter(None, [cause.step, cause.model])), longest)
    elsewhere = _of(cause.project, source, longest)
    is_itself = cause.operation == cause.step and cause.kind == "code" and not elsewhere
    return f"{name} itself" if is_itself else name + elsewhere


def _place_name(place: Place, source: Source | None, longest: int = _LONGEST_NAME) -> str:
    name = f"{_short(place.attribute, longest)} {_short(place.value, longest)}"
    return name + _of(place.project, source, longest)


def _of(project: str, source: Source | None, longest: int) -> str:
    return "" if source and source.project == project else f" in {_short(project, longest)}"


def _short(name: str, longest: int) -> str:
    """Cuts the middle out of a long name, because a method or a pod is told by its end."""
    shown, kept = printable(name), (longest - 3) // 2
    return shown if len(shown) <= longest else f"{shown[:kept]}...{shown[-kept:]}"


def _movement(cause: Cause) -> str:
    """Such as `1 -> 25 a request, +48 ms of the +51 ms`."""
    rise, whole = (amount(_round(each), cause.unit) for each in (cause.rise, cause.request_rise))
    words = f"+{rise} of the +{whole}"
    if cause.rise > cause.request_rise * (1 + _SAME_COUNT):
        words = f"+{rise}, against the +{whole}"
    before, after = cause.baseline_count, cause.current_count
    if before is None or abs(after - before) <= _SAME_COUNT * before:
        return words
    return f"{amount(_round(before), '')} -> {amount(_round(after), '')} a request, {words}"


def _round(number: float) -> float:
    return float(f"{number:.3g}")
