"""Adds causes, places and example traces to the findings that drifted for the worse."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from driftgate.causes.examples import example, pick_examples
from driftgate.causes.places import Trouble, find_places, has_worsened
from driftgate.causes.profiles import THIN, profile_of, read_profiles, read_requests, usable
from driftgate.causes.ranking import LEAST_SHARE, Rise, Unit, agent_time, has_steps, rises
from driftgate.causes.requests import Requests
from driftgate.causes.sample import Sample, Subject
from driftgate.clock import SECOND, TimeRange, to_datetime, to_instant
from driftgate.config import Settings
from driftgate.documents.causes import Cause, Example, Place, Profile, Profiles
from driftgate.documents.figures import UNSET
from driftgate.documents.reasons import Reason, because
from driftgate.documents.result import Finding, RowFinding
from driftgate.gate.findings import Judged
from driftgate.gate.judge import Judgement
from driftgate.gate.metrics import METRICS, SHORTEST_MS
from driftgate.grant import Grant
from driftgate.measure.labels import Stream
from driftgate.measure.rows import CLIENT_ERROR, FAILED
from driftgate.series.reading import Reader

MOST_CAUSES, MOST_FINDINGS = 5, 20

_OF_CALLS = ("llm_latency", "llm_ttft", "tts_ttfb", "stt_ttfb")
_CLEARLY_SLOWER = 1.05
_MANY_BROKEN = 0.1


def with_causes(
    judgement: Judgement,
    pinned: Profiles | None,
    since: int | None,
    reader: Reader,
    grant: Grant,
    settings: Settings,
) -> Judgement:
    """`pinned` is None against a control. Without a drift, no trace is read."""
    worse = [
        each
        for each in judgement.decisive
        if each.finding.status == "drift" and not each.finding.improved and each.finding.unit
    ]
    if not worse:
        return judgement
    scope, window = judgement.figures.source.scope, judgement.figures.window
    start = max(window.range.start, judgement.active.start, since or 0)
    subject = Subject(scope, window.service_versions, TimeRange(start, window.range.end))
    sample = Sample(reader.connection, grant)
    reference = judgement.baseline_window
    earlier = Subject(scope, reference.service_versions, reference.range)
    if pinned is None:
        pinned = read_profiles(sample, earlier)
    tracer = _Tracer(sample, subject, earlier, pinned.limited_to(grant.covers), reader, settings)
    rows = [each.finding for each in judgement.rows if isinstance(each.finding, RowFinding)]
    traced = {
        id(each): tracer.trace(each, _operations(each.finding, rows))
        for each in worse[:MOST_FINDINGS]
    }
    return replace(
        judgement,
        totals=[traced.get(id(each), each) for each in judgement.totals],
        rows=[traced.get(id(each), each) for each in judgement.rows],
        notes=[*judgement.notes, *tracer.notes.values()],
    )


def _operations(finding: Finding, rows: Collection[RowFinding]) -> list[str]:
    """The operations that drifted in the finding's metric, if any did by itself."""
    if isinstance(finding, RowFinding):
        rows = [finding]
    return [
        row.name
        for row in rows
        if row.dimension == "operation" and row.metric == finding.metric
        if row.status == "drift" and not row.improved
    ]


class _Tracer:
    def __init__(
        self,
        sample: Sample,
        subject: Subject,
        earlier: Subject,
        pinned: Profiles,
        reader: Reader,
        settings: Settings,
    ) -> None:
        """`earlier` is what `pinned` was made of: the baseline's window, or the control."""
        self._requests: Requests
        self._requests, followed = read_requests(sample, subject, pinned.callees)
        self._pinned = pinned.limited_to(followed.__contains__)
        self._project, self._reader, self._url = subject.scope.project, reader, settings.trace_url
        self._attributes = settings.sample.resource_attributes
        self._current = cache(lambda operation: profile_of(self._requests, operation))
        self._earlier = cache(lambda: read_requests(sample, earlier, followed)[0])
        self._released_after = min(earlier.window.end, subject.window.start)
        self.notes: dict[str, Reason] = {}
        if len(followed) < len(pinned.callees):
            self.notes["callees"] = because("callees_not_followed")

    def trace(self, judged: Judged, operations: list[str]) -> Judged:
        requests, finding = self._requests, judged.finding
        if finding.unit == "rate":
            operation = finding.name if isinstance(finding, RowFinding) and operations else None
            return replace(judged, finding=self._of_failures(finding, operation))
        known = self._pinned.operations
        if not (names := [name for name in operations or known if name in known]):
            return judged
        names.sort(key=lambda name: -int(requests.of(name).sum()))
        unit: Unit = "ms" if finding.unit == "ms" else "usd"
        of_calls = finding.metric in METRICS and METRICS[finding.metric].measure in _OF_CALLS
        causes = self._causes(names, unit, of_calls)
        first = causes[0].operation if causes else names[0]
        pinned, current = known[first], self._current(first)
        self._note_sample(first, pinned, current)
        finding = replace(
            finding,
            causes=causes,
            examples=causes[0].examples if causes else [],
            baseline_example=self._usual(first),
        )
        if unit == "usd":
            return replace(judged, finding=finding)
        split = agent_time(first, pinned, current) if current else None
        explanation = [*judged.explanation, *filter(None, [split])]
        return replace(judged, finding=self._of_slow(finding, names), explanation=explanation)

    def _of_failures(self, finding: Finding, operation: str | None) -> Finding:
        def failures(requests: Requests) -> Trouble:
            among = requests.of(operation) if operation else np.ones(len(requests.spans), np.bool_)
            if finding.metric == "llm_error_rate":
                failed = requests.with_failed_call()
            else:
                flag = CLIENT_ERROR if finding.metric == "client_error_rate" else FAILED
                failed = requests.flags & flag != 0
            return Trouble("failed", requests, among, failed & among, failed)

        requests = self._requests
        places = self._places([self._project, *self._pinned.callees], failures)
        found = np.flatnonzero(failures(requests).is_marked)
        examples = pick_examples(requests, found, requests.ms[found], self._url)
        counts = np.bincount(requests.operation[found])
        usual = self._usual(requests.operations[counts.argmax()]) if len(found) else None
        return replace(finding, places=places, examples=examples, baseline_example=usual)

    def _of_slow(self, finding: Finding, operations: list[str]) -> Finding:
        def slowness(requests: Requests) -> Trouble:
            limit = np.full(len(requests.spans), np.inf)
            for name in operations:
                limit[requests.of(name)] = self._pinned.operations[name].slow_ms * _CLEARLY_SLOWER
            among = np.isfinite(limit) & requests.succeeded
            level = np.log(requests.ms.clip(SHORTEST_MS)) - np.log(limit.clip(SHORTEST_MS))
            return Trouble("slow", requests, among, among & (requests.ms > limit), level)

        requests = self._requests
        projects = [*(each.project for each in finding.causes[:1]), self._project]
        places = self._places(projects, slowness)
        slow = np.flatnonzero(slowness(requests).is_marked)
        examples = finding.examples or pick_examples(requests, slow, requests.ms[slow], self._url)
        return replace(finding, places=places, examples=examples)

    def _places(self, projects: list[str], mark: Callable[[Requests], Trouble]) -> list[Place]:
        """Those of the first project that has any, less those that always stood out."""
        trouble = mark(self._requests)
        for project in dict.fromkeys(projects):
            found = find_places(trouble, project, self._attributes)
            if found := [e for e in found if has_worsened(e, mark(self._earlier()), trouble)]:
                return found
        return []

    def _usual(self, operation: str) -> Example | None:
        pinned = self._pinned.operations.get(operation)
        return example(pinned.trace_id, to_instant(pinned.at), self._url) if pinned else None

    def _causes(self, operations: list[str], unit: Unit, of_calls: bool) -> list[Cause]:
        """The largest first, by what they add to all the requests together."""
        found = [
            (rise.amount * current.requests, name, rise)
            for name in operations
            if (current := self._current(name))
            for rise in rises(self._pinned.operations[name], current, unit)
            if rise.after.kind == "model" or not of_calls
        ]
        found.sort(key=lambda each: -each[0])
        return [
            self._cause(name, rise, unit)
            for weight, name, rise in found[:MOST_CAUSES]
            if weight >= LEAST_SHARE * found[0][0]
        ]

    def _cause(self, operation: str, rise: Rise, unit: Unit) -> Cause:
        requests, before, after = self._requests, rise.before, rise.after
        cells, field = requests.cells, "ms" if unit == "ms" else "cost_usd"
        step = [each.key for each in requests.steps].index(after.key)
        mine = (cells.step == step) & usable(requests, operation)[cells.request]
        # Those at or above the step's new mean, less what rounding may have added to that.
        mine &= cells.amounts[field] >= getattr(after, field) * 0.999
        versions, released = self._releases.get(after.project or "", ([], None))
        return Cause(
            project=after.project or self._project,
            step=after.name,
            operation=operation,
            kind=after.kind,
            model=after.model,
            unit=unit,
            baseline_count=before.count if rise.is_known else None,
            current_count=after.count,
            baseline_ms=before.ms,
            current_ms=after.ms,
            baseline_usd=before.cost_usd,
            current_usd=after.cost_usd,
            request_rise=float(f"{rise.of_request:.4g}"),
            is_provider=unit == "ms" and rise.is_provider,
            versions=versions,
            released_at=to_datetime(released // SECOND * SECOND) if released else None,
            examples=pick_examples(
                requests, cells.request[mine], cells.amounts[field][mine], self._url
            ),
        )

    @cached_property
    def _releases(self) -> dict[str, tuple[list[str], int | None]]:
        """Each callee's versions, and when the latest began that the baseline did not meet."""
        streams = [each for each in self._requests.callees() if each.version != UNSET]
        found = {}
        for project, pinned in self._pinned.callees.items():
            own = [each for each in streams if each.project == project]
            new = [each for each in own if each.version not in pinned]
            began = self._began(project, new) if new else None
            found[project] = sorted({each.version for each in own}), began
        return found

    def _began(self, project: str, streams: Collection[Stream]) -> int | None:
        """When the latest of these began. One that was rolled back to begins a second time."""
        ever = {each.stream: each.first for each in self._reader.senders(project)}
        lately = self._reader.senders(project, self._released_after)
        firsts = ever | {each.stream: each.first for each in lately}
        return max((firsts[each] for each in streams if each in firsts), default=None)

    def _note_sample(self, operation: str, pinned: Profile, current: Profile | None) -> None:
        if not (has_steps(pinned) or (current and has_steps(current))):
            return
        counts = pinned.requests, current.requests if current else 0
        if min(counts) < THIN:
            self.notes["thin"] = because("thin_sample", operation=operation, counts=counts)
        is_whole = self._requests.is_whole[self._requests.of(operation)]
        if len(is_whole) and (share := 1 - is_whole.mean()) >= _MANY_BROKEN:
            self.notes["broken"] = because("broken_traces", operation=operation, share=share)
