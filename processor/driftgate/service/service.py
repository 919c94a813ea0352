"""The operations that the commands, the API and the pages call.

`--url` and `--store` both end here, so they cannot disagree.
"""

from dataclasses import replace
from functools import partial

from driftgate.baselines.records import Address, Records, document_scope
from driftgate.baselines.validation import validate_baseline
from driftgate.clock import DEFAULT_PERIOD, Clock
from driftgate.config import Settings
from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.calibration import Calibration
from driftgate.documents.cases import Suite
from driftgate.documents.figures import UNSET, Figures, Project, Scope, Source
from driftgate.documents.reasons import because
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.documents.result import CheckResult
from driftgate.documents.source import normalise_url
from driftgate.errors import DriftgateError
from driftgate.gate.gating import baseline_of, mark_gated
from driftgate.gate.quantities import with_detectable
from driftgate.grant import EVERYTHING, Grant
from driftgate.releases.activity import read_activity
from driftgate.releases.rollouts import first_revision
from driftgate.releases.scopes import choose_scope, list_projects, sending_scopes
from driftgate.releases.selectors import (
    named_version,
    required_project,
    selected_versions,
    validate_names,
)
from driftgate.releases.timeline import Timeline, make_timeline
from driftgate.report.result import nothing_compared
from driftgate.report.sentences import say
from driftgate.series.reading import Reader
from driftgate.service.backtest import backtest
from driftgate.service.check import run_check
from driftgate.service.context import Context
from driftgate.service.snapshot import import_cases, read_figures, take_snapshot
from driftgate.service.verdicts import ScopeVerdict, VerdictCache, check_scopes
from driftgate.store.database import Database


class Service:
    """Implements `Operations`. `caller_url` is the URL that an HTTP caller used."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        clock: Clock,
        *,
        caller_url: str | None = None,
        verdict_cache: VerdictCache | None = None,
        grant: Grant = EVERYTHING,
        store_trouble: bool = False,
    ) -> None:
        if caller_url is None:
            address = Address(Source(kind=database.kind, url=database.url, project=""), None)
        else:
            url = normalise_url(settings.public_url or caller_url)
            place = Source(kind="collector", url=url, project="")
            address = Address(place, url if settings.public_url else None)
        self._context = Context(database, settings, clock, address, grant, store_trouble)
        self._verdict_cache = verdict_cache
        self.url, self.now = self._context.url, clock.now

    def check(self, selection: Selection, options: CheckOptions) -> CheckResult:
        return run_check(self._context, selection, options, "run" if options.runs else "check")

    def watch(self, selection: Selection, options: CheckOptions) -> CheckResult:
        """A check of what is running now, even if that is the pinned version."""
        return run_check(self._context, selection, options, "watcher")

    def check_rollout(
        self, selection: Selection, options: CheckOptions, revision: str | None
    ) -> CheckResult:
        """A check of one candidate, which the stable pods can neither pass nor fail."""
        if (version := named_version(selection)) is None:
            raise DriftgateError("A rollout needs the candidate's own service_version, not all.")
        validate_names(revision=revision)
        result = run_check(self._context, selection, options, "rollout")
        # A version is tied to a revision only once it has spans, because a manifest may already
        # name the next version while the previous revision is still asking.
        if revision and result.source and any(each.current_samples for each in result.findings):
            with self._context.database.write() as connection:
                scope = result.source.scope
                if first_revision(connection, scope, version, revision, self.now()) != revision:
                    return nothing_compared(say(because("rollout_reused", version=version)))
        return result

    def verdicts(self) -> list[ScopeVerdict]:
        """The present verdict of every scope whose record gates a metric."""
        gating = [record for record in self.baselines() if record.gated_metrics]
        check = partial(check_scopes, self._context)
        cache = self._verdict_cache
        return cache.of(gating, check, self.now()) if cache else check(gating)

    def snapshot(self, selection: Selection, options: SnapshotOptions) -> Pinned:
        return take_snapshot(self._context, selection, options)

    def projects(self) -> list[Project]:
        context, now = self._context, self.now()
        with context.database.read_windows() as connection:
            records = Records(connection, context.address, now, context.grant).current()
            return list_projects(Reader(connection, now, context.grant), records)

    def environments(self, selection: Selection) -> list[str]:
        """Those of a project that have spans or a baseline."""
        self._context.admit(selection)
        project = required_project(selection)
        with self._context.records() as records:
            pinned = {each.environment or UNSET for each in records.current(project)}
        with self._context.reader() as reader:
            return sorted(pinned | {each.environment for each in sending_scopes(reader, project)})

    def figures(self, selection: Selection) -> Figures:
        context = self._context
        now, project = context.admit(selection), required_project(selection)
        with context.reader() as reader:
            scope, window = choose_scope(reader, project, selection, now, DEFAULT_PERIOD)
            source = context.address.source(scope)
            activity = read_activity(reader, scope, now)
            versions = selected_versions(activity.during(window), selection)
            figures, why_empty = read_figures(reader, activity, source, versions, window)
        if why_empty:
            figures = replace(figures, notes=[f"Nothing to show: {why_empty}."])
        policy = context.policy(project, figures.metrics)
        marked = mark_gated(figures, policy)
        return replace(
            marked, metrics=with_detectable(baseline_of(marked, marked.window.end), policy).metrics
        )

    def timeline(self, selection: Selection, result: CheckResult) -> Timeline:
        """The traffic around a check of `selection`, which must name its environment."""
        now = self._context.admit(selection)
        scope = Scope(required_project(selection), selection.environment or UNSET)
        with self._context.reader() as reader:
            source = self._context.address.source(scope)
            return make_timeline(reader, source, selection, result, now)

    def calibrate(self, selection: Selection, window: str | None) -> Calibration:
        return backtest(self._context, selection, window)

    def baselines(self) -> list[Revision]:
        with self._context.records() as records:
            return records.current()

    def baseline(self, project: str, environment: str | None, revision: int | None) -> Baseline:
        self._admit(project, environment)
        with self._context.records() as records:
            return records.export(project, environment, revision)

    def history(self, project: str, environment: str | None) -> list[Revision]:
        self._admit(project, environment)
        with self._context.records() as records:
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
        self._admit(project, environment)
        if isinstance(baseline, Suite):
            project = required_project(Selection(project=project))
            return import_cases(self._context, baseline, project, environment, force=force)
        validate_baseline(baseline)
        scope = document_scope(baseline, project, environment)
        with self._context.records(write=True) as records:
            return records.adopt(baseline, scope, rebind=rebind, force=force)

    def restore(
        self, project: str, environment: str | None, revision: int, *, force: bool
    ) -> Pinned:
        self._admit(project, environment)
        with self._context.records(write=True) as records:
            return records.restore(project, environment, revision, force=force)

    def delete(self, project: str, environment: str | None) -> Deleted:
        self._admit(project, environment)
        with self._context.records(write=True) as records:
            return records.delete(project, environment)

    def _admit(self, project: str | None, environment: str | None) -> None:
        self._context.admit(Selection(project=project, environment=environment))
