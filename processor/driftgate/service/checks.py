"""The operations that end in a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from driftgate.baselines.records import Records, document_scope
from driftgate.baselines.validation import validate_baseline
from driftgate.cases.comparing import with_cases
from driftgate.clock import DEFAULT_PERIOD, SECOND, to_datetime
from driftgate.documents.baseline import Revision
from driftgate.documents.figures import UNSET, Scope
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import CheckResult, as_check_result
from driftgate.documents.source import require_same_source
from driftgate.errors import DriftgateError, NoBaselineError, SourceMismatchError
from driftgate.releases.rollouts import first_revision
from driftgate.releases.scopes import UnknownScopeError, choose_scope
from driftgate.releases.selectors import (
    named_version,
    open_end,
    required_project,
    resolve_window,
    validate_check,
    validate_names,
)
from driftgate.series.reading import Reader
from driftgate.service.against_control import NothingSharedError, check_canary, nothing_to_compare
from driftgate.service.against_pin import check_traffic
from driftgate.service.base import ServiceBase
from driftgate.service.page_link import page_url
from driftgate.service.rollouts import (
    LONGEST_RUN,
    resumed_at,
    why_no_candidate,
    why_no_scope,
    why_not_again,
)
from driftgate.service.traffic import Traffic
from driftgate.service.verdicts import Standing, judge


class Checks(ServiceBase):
    def check(self, selection: Selection, options: CheckOptions) -> CheckResult:
        result = self._verdict(selection, options)
        return replace(result, page_url=page_url(self.url, selection, options, result))

    def _verdict(self, selection: Selection, options: CheckOptions) -> CheckResult:
        now = self._clock.now()
        self._vet(selection, now)
        validate_check(selection, options)
        if control := options.against_version:
            result = self._check_against(control, selection, options, now)
            return replace(result, against_version=control)
        try:
            return self._check(selection, options, now)
        except (NoBaselineError, SourceMismatchError) as refusal:
            # Bad usage is reported as such, even where there is no baseline to apply it to.
            pinned = options.baseline.metrics if options.baseline else {}
            self._resolve_policy("", options.tolerances, options.min_samples, figures=pinned)
            return as_check_result(refusal)

    def check_rollout(
        self, selection: Selection, options: CheckOptions, revision: str | None
    ) -> CheckResult:
        """A check of one candidate's current run. Stable pods can neither pass it nor fail it."""
        if (version := named_version(selection)) is None:
            raise DriftgateError("A rollout needs the candidate's own service_version, not all.")
        validate_names(revision=revision)
        longest = f"{LONGEST_RUN // SECOND}s"
        result = self.check(replace(selection, since=selection.since or longest), options)
        if result.source is None or result.baseline_window is None:
            return result
        now, pinned = self._clock.now(), result.baseline_window.service_versions
        with self._reading() as reading:
            scope = Scope(result.source.project, result.source.environment or UNSET)
            traffic = Traffic(reading, scope)
            doubt = None if selection.environment else why_no_scope(traffic, now)
            control = options.against_version
            if doubt := doubt or why_no_candidate(traffic, version, control, pinned, now):
                return nothing_to_compare(doubt)
            resumed = None if selection.since else resumed_at(traffic, version, now)
            has_begun = any(each.version == version and each.works for each in traffic.ever)
        # Not sooner: a manifest may name the next version while the last revision still asks.
        if revision and has_begun:
            with self._database.write() as connection:
                if first_revision(connection, scope, version, revision, now) != revision:
                    return nothing_to_compare(why_not_again(version))
        if resumed is None:
            return result
        return self.check(replace(selection, since=to_datetime(resumed).isoformat()), options)

    def verdicts(self) -> list[Standing]:
        """Of every scope whose record gates a metric."""
        with self._records() as records:
            gating = [record for record in records.current() if record.gated_metrics]
        if self._standings is None:
            return self._judge(gating)
        return self._standings.of(gating, self._judge, self._clock.now())

    def _judge(self, current: Sequence[Revision]) -> list[Standing]:
        now = self._clock.now()
        with self._database.read() as connection:
            records = Records(connection, self._address, now, self._grant)
            reading = Reader(connection, now, self._grant)
            return [judge(each, records, reading, self._resolve_policy, now) for each in current]

    def _check(self, selection: Selection, options: CheckOptions, now: int) -> CheckResult:
        baseline = options.baseline
        if baseline is None:
            with self._records() as records:
                baseline = records.for_check(selection.project, selection.environment)
        else:
            validate_baseline(baseline)
        scope = document_scope(baseline, selection.project, selection.environment)
        self._grant.require_project(scope.project)
        source = self._address.source(scope)
        require_same_source(baseline.source, source)
        policy = self._resolve_policy(
            scope.project,
            options.tolerances,
            options.min_samples,
            figures=baseline.metrics,
            looks=options.looks,
        )
        metrics = None
        if options.only != "cases" and (baseline.metrics or options.tolerances or options.only):
            with self._reading() as reading:
                metrics = check_traffic(
                    Traffic(reading, scope),
                    source,
                    baseline,
                    selection,
                    policy,
                    now,
                    from_file=options.baseline is not None,
                    waited=options.waited,
                )
        return with_cases(metrics, baseline, source, options.cases, options.only)

    def _check_against(
        self, control: str, selection: Selection, options: CheckOptions, now: int
    ) -> CheckResult:
        project = required_project(selection)
        policy_for = partial(
            self._resolve_policy,
            project,
            options.tolerances,
            options.min_samples,
            looks=options.looks,
        )
        try:
            with self._reading() as reading:
                end = open_end(now, reading.activity(project))
                stretch = resolve_window(selection, now, end, DEFAULT_PERIOD, options.waited)
                scope = choose_scope(reading, project, selection.environment, stretch)
                return check_canary(
                    Traffic(reading, scope),
                    self._address.source(scope),
                    selection,
                    control,
                    stretch,
                    lambda figures: policy_for(figures=figures),
                    now,
                )
        except (UnknownScopeError, NothingSharedError) as why:
            policy_for()  # Bad usage is reported as such, and not waited on.
            return nothing_to_compare(str(why))
