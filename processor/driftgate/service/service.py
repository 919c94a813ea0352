"""The one application service. `--url` and `--store` both end here, so they cannot disagree."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from driftgate.clock import SECOND, Clock, to_datetime
from driftgate.config import Settings
from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.calibration import Calibration
from driftgate.documents.cases import Case, Suite, validate_scores
from driftgate.documents.figures import UNSET, Figures, Project, Source, Totals, Window
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.documents.result import VERDICTS, CheckResult
from driftgate.errors import DriftgateError, NoBaselineError, NotPinnedError, SourceMismatchError
from driftgate.gate.cases import passing, pinnable, with_cases
from driftgate.gate.periods import DEFAULT_PERIOD
from driftgate.gate.pinning import baseline_of, mark_gated, pin
from driftgate.gate.policy import resolve_policy
from driftgate.gate.source import normalise_url, require_same_source
from driftgate.gate.validation import validate_baseline
from driftgate.service.calibrating import History
from driftgate.service.canary import NothingSharedError, check_canary, nothing_to_compare
from driftgate.service.checking import check_traffic
from driftgate.service.reading import Reading
from driftgate.service.records import Address, Records, document_scope, replacement_changes
from driftgate.service.rollouts import LONGEST_RUN, resumed_at, why_no_candidate
from driftgate.service.scopes import UnknownScopeError, choose_scope, list_projects, sending_scopes
from driftgate.service.selection import (
    ALL_VERSIONS,
    Stretch,
    choose_versions,
    named_version,
    next_second,
    open_end,
    required_project,
    resolve_stretch,
    validate_check,
    validate_names,
    validate_selection,
)
from driftgate.service.timeline import Timeline, make_timeline
from driftgate.service.traffic import Traffic
from driftgate.service.upkeep import mark_end
from driftgate.service.verdicts import Standing, Standings, judge
from driftgate.store.baselines import Scope
from driftgate.store.database import Database


class _EmptyWindowError(NotPinnedError):
    pass


class Service:
    """Implements `Operations`. `caller_url` is the URL that an HTTP caller used."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        clock: Clock,
        *,
        caller_url: str | None = None,
        standings: Standings | None = None,
    ) -> None:
        self._standings = standings
        self._database = database
        self._resolve_policy = partial(
            resolve_policy, settings.policy, configured=settings.definitions
        )
        self._project_policies = settings.policy.projects
        self._clock = clock
        if caller_url is None:
            place = Source(kind=database.kind, url=database.url, project="")
            self._address = Address(place, public_url=None)
        else:
            url = normalise_url(settings.public_url or caller_url)
            place = Source(kind="collector", url=url, project="")
            self._address = Address(place, public_url=url if settings.public_url else None)

    @property
    def url(self) -> str | None:
        """The server's `public_url`, else the one that the caller used."""
        place = self._address.place
        return place.url if place.kind == "collector" else None

    def projects(self) -> list[Project]:
        now = self._clock.now()
        with self._database.read_windows() as connection:
            records = Records(connection, self._address, now).current()
            return list_projects(Reading(connection, now), records)

    def figures(self, selection: Selection) -> Figures:
        now = self._clock.now()
        validate_selection(selection, now)
        project = required_project(selection)
        with self._reading() as reading:
            end = open_end(now, reading.activity(project))
            stretch = resolve_stretch(selection, now, end, DEFAULT_PERIOD)
            scope = choose_scope(reading, project, selection.environment, stretch)
            figures, why_empty = self._measure(reading, scope, stretch, selection)
        if why_empty:
            figures = replace(figures, notes=[f"Nothing to show: {why_empty}."])
        return mark_gated(figures, self._resolve_policy(project, figures=figures.metrics))

    def snapshot(self, selection: Selection, options: SnapshotOptions) -> Pinned:
        now = self._clock.now()
        validate_selection(selection, now)
        project = required_project(selection)
        policy_for = partial(self._resolve_policy, project, (), options.min_samples)
        policy_for()  # Bad usage is reported before any waiting.
        if options.replaces:
            validate_baseline(options.replaces)
        validate_scores(options.cases)
        cases = pinnable(options.cases or {})
        if options.cases is not None and not cases:
            raise NotPinnedError("Nothing was pinned, because the results hold no case that ran.")

        stretch = resolve_stretch(selection, now, next_second(now), DEFAULT_PERIOD)
        # Once the pin's last second is over, whatever is sent next lies on the check's side.
        self._clock.sleep_until(stretch.end)
        figures = self._figures_to_pin(project, stretch, selection, cases)
        policy = policy_for(figures=figures.metrics)
        baseline = pin(
            figures, policy, to_datetime(self._clock.now()).replace(microsecond=0), cases
        )

        if not options.record:
            changed = replacement_changes(
                options.replaces, baseline, "snapshot", force=options.force
            )
            return Pinned(baseline=baseline, revision=None, changes=changed, notes=figures.notes)
        with self._records(write=True) as records:
            pinned = records.put(baseline, "snapshot", force=options.force)
        return replace(pinned, notes=figures.notes)

    def check(self, selection: Selection, options: CheckOptions) -> CheckResult:
        now = self._clock.now()
        validate_selection(selection, now)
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
            code = refusal.exit_code
            return CheckResult(verdict=VERDICTS[code], exit_code=code, summary=str(refusal))

    def check_rollout(self, selection: Selection, options: CheckOptions) -> CheckResult:
        """A check of one candidate's current run. Stable pods can neither pass it nor fail it."""
        if (version := named_version(selection)) is None:
            raise DriftgateError("A rollout needs the candidate's own service_version, not all.")
        longest = f"{LONGEST_RUN // SECOND}s"
        result = self.check(replace(selection, since=selection.since or longest), options)
        if result.source is None or result.baseline_window is None:
            return result
        now, pinned = self._clock.now(), result.baseline_window.service_versions
        with self._reading() as reading:
            scope = Scope(result.source.project, result.source.environment or UNSET)
            traffic = Traffic(reading, scope)
            if doubt := why_no_candidate(traffic, version, options.against_version, pinned, now):
                return nothing_to_compare(DriftgateError(doubt))
            resumed = None if selection.since else resumed_at(traffic, version, now)
        if resumed is None:
            return result
        return self.check(replace(selection, since=to_datetime(resumed).isoformat()), options)

    def verdicts(self) -> list[Standing]:
        """Of every scope whose record gates a metric."""
        gating = [record for record in self.baselines() if record.gated_metrics]
        if self._standings is None:
            return self._judge(gating)
        return self._standings.of(gating, self._judge, self._clock.now())

    def environments(self, selection: Selection) -> list[str]:
        """Those of a project that have spans or a baseline."""
        now = self._clock.now()
        validate_selection(selection, now)
        project = required_project(selection)
        with self._database.read_windows() as connection:
            scopes = sending_scopes(Reading(connection, now), project)
            records = Records(connection, self._address, now).current()
        pinned = {each.environment or UNSET for each in records if each.project == project}
        return sorted(pinned | {scope.environment for scope in scopes})

    def timeline(self, selection: Selection, result: CheckResult) -> Timeline:
        """The traffic around a check of `selection`, which must name its environment."""
        now = self._clock.now()
        validate_selection(selection, now)
        scope = Scope(required_project(selection), selection.environment or UNSET)
        with self._reading() as reading:
            source = self._address.source(scope)
            return make_timeline(Traffic(reading, scope), source, selection, result, now)

    def calibrate(self, selection: Selection, window: str | None) -> Calibration:
        now = self._clock.now()
        validate_selection(selection, now)
        project = required_project(selection)
        with self._reading() as reading:
            end = open_end(now, reading.activity(project))
            stretch = resolve_stretch(selection, now, end, "all")
            scope = choose_scope(reading, project, selection.environment, stretch)
            history = History(
                Traffic(reading, scope),
                self._address.source(scope),
                stretch,
                named_version(selection),
                lambda figures: self._resolve_policy(project, figures=figures),
            )
            return history.calibrate(window, self._project_policies.get(project))

    def baselines(self) -> list[Revision]:
        with self._records() as records:
            return records.current()

    def baseline(self, project: str, environment: str | None, revision: int | None) -> Baseline:
        validate_names(project=project, environment=environment)
        with self._records() as records:
            return records.export(project, environment, revision)

    def history(self, project: str, environment: str | None) -> list[Revision]:
        validate_names(project=project, environment=environment)
        with self._records() as records:
            return records.history(project, environment)

    def import_baseline(
        self,
        baseline: Baseline | Suite,
        project: str | None,
        environment: str | None,
        *,
        rebind: bool,
        force: bool,
    ) -> Pinned:
        validate_names(project=project, environment=environment)
        if isinstance(baseline, Suite):
            return self._import_cases(baseline, project, environment, force=force)
        validate_baseline(baseline)
        scope = document_scope(baseline, project, environment)
        with self._records(write=True) as records:
            return records.adopt(baseline, scope, rebind=rebind, force=force)

    def restore(
        self, project: str, environment: str | None, revision: int, *, force: bool
    ) -> Pinned:
        validate_names(project=project, environment=environment)
        with self._records(write=True) as records:
            return records.restore(project, environment, revision, force=force)

    def delete(self, project: str, environment: str | None) -> Deleted:
        validate_names(project=project, environment=environment)
        with self._records(write=True) as records:
            return records.delete(project, environment)

    def _judge(self, current: Sequence[Revision]) -> list[Standing]:
        now = self._clock.now()
        with self._database.read() as connection:
            records, reading = Records(connection, self._address, now), Reading(connection, now)
            return [judge(each, records, reading, self._resolve_policy, now) for each in current]

    def _check(self, selection: Selection, options: CheckOptions, now: int) -> CheckResult:
        baseline = options.baseline
        if baseline is None:
            with self._records() as records:
                baseline = records.for_check(selection.project, selection.environment)
        else:
            validate_baseline(baseline)
        scope = document_scope(baseline, selection.project, selection.environment)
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
                stretch = resolve_stretch(selection, now, end, DEFAULT_PERIOD, options.waited)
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
            return nothing_to_compare(why)

    def _import_cases(
        self, suite: Suite, project: str | None, environment: str | None, *, force: bool
    ) -> Pinned:
        project = required_project(Selection(project=project))
        validate_scores(suite.cases)
        now = self._clock.now()
        figures = self._no_figures(project, environment, now // SECOND * SECOND)
        baseline = baseline_of(figures, suite.at or figures.window.end)
        baseline = replace(baseline, cases=pinnable(suite.cases))
        validate_baseline(baseline)
        with self._records(write=True) as records:
            pinned = records.put(baseline, "import", force=force)
        if passing(baseline.cases):
            return pinned
        return replace(pinned, notes=["No case passes, so every check will be inconclusive."])

    def _figures_to_pin(
        self, project: str, stretch: Stretch, selection: Selection, cases: dict[str, Case]
    ) -> Figures:
        """A project may have cases and no spans."""
        try:
            return self._measure_to_pin(project, stretch, selection)
        except (UnknownScopeError, _EmptyWindowError) as why:
            if not passing(cases):
                also = " No case passes, either." if cases else ""
                raise NotPinnedError(f"Nothing was pinned. {why}{also}") from None
            figures = self._no_figures(project, selection.environment, stretch.end)
            return replace(figures, notes=[f"Only cases were pinned, and no metric. {why}"])

    def _no_figures(self, project: str, environment: str | None, end: int) -> Figures:
        with self._records() as records:
            source = self._address.source(records.scope_for_cases(project, environment))
        window = Window(start=to_datetime(end), end=to_datetime(end))
        return Figures(source=source, window=window, metrics={}, totals=Totals())

    def _measure_to_pin(self, project: str, stretch: Stretch, selection: Selection) -> Figures:
        with self._reading() as reading:
            scope = choose_scope(reading, project, selection.environment, stretch)
        end = mark_end(self._database, project, scope.environment, stretch.end)
        with self._reading() as reading:
            figures, why_empty = self._measure(reading, scope, replace(stretch, end=end), selection)
        if why_empty:
            raise _EmptyWindowError(f"There is no traffic: {why_empty}.")
        return figures

    def _measure(
        self, reading: Reading, scope: Scope, stretch: Stretch, selection: Selection
    ) -> tuple[Figures, str | None]:
        """A window's figures, over all versions unless one is named, and why it has no spans."""
        traffic = Traffic(reading, scope)
        asked = selection.service_version or ALL_VERSIONS
        versions = choose_versions(traffic.during(stretch), asked)
        figures = traffic.figures(self._address.source(scope), stretch, versions)
        if figures.totals.spans:
            return figures, None
        return figures, traffic.why_empty(stretch, named_version(selection))

    @contextmanager
    def _reading(self) -> Iterator[Reading]:
        with self._database.read_windows() as connection:
            yield Reading(connection, self._clock.now())

    @contextmanager
    def _records(self, *, write: bool = False) -> Iterator[Records]:
        with self._database.write() if write else self._database.read() as connection:
            yield Records(connection, self._address, self._clock.now())
