"""The operations that make, list and change baselines."""

from dataclasses import replace
from functools import partial

from driftgate.baselines.pinning import baseline_of, pin
from driftgate.baselines.records import document_scope, replacement_changes
from driftgate.baselines.validation import validate_baseline
from driftgate.cases.comparing import passing, pinnable
from driftgate.clock import DEFAULT_PERIOD, SECOND, to_datetime
from driftgate.documents.baseline import Baseline, Deleted, Pinned, Revision
from driftgate.documents.cases import Case, Suite, validate_scores
from driftgate.documents.figures import Figures, Totals, Window
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.errors import NotPinnedError
from driftgate.releases.scopes import UnknownScopeError, choose_scope
from driftgate.releases.selectors import TimeRange, next_second, required_project, resolve_window
from driftgate.series.bucket_table import mark_end
from driftgate.service.base import ServiceBase


class _EmptyWindowError(NotPinnedError):
    pass


class Pins(ServiceBase):
    def snapshot(self, selection: Selection, options: SnapshotOptions) -> Pinned:
        now = self._clock.now()
        self._vet(selection, now)
        project = required_project(selection)
        policy_for = partial(self._resolve_policy, project, (), options.min_samples)
        policy_for()  # Bad usage is reported before any waiting.
        if options.replaces:
            validate_baseline(options.replaces)
        validate_scores(options.cases)
        cases = pinnable(options.cases or {})
        if options.cases is not None and not cases:
            raise NotPinnedError("Nothing was pinned, because the results hold no case that ran.")

        stretch = resolve_window(selection, now, next_second(now), DEFAULT_PERIOD)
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

    def baselines(self) -> list[Revision]:
        with self._records() as records:
            return records.current()

    def baseline(self, project: str, environment: str | None, revision: int | None) -> Baseline:
        self._vet_scope(project, environment)
        with self._records() as records:
            return records.export(project, environment, revision)

    def history(self, project: str, environment: str | None) -> list[Revision]:
        self._vet_scope(project, environment)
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
        self._vet_scope(project, environment)
        if isinstance(baseline, Suite):
            return self._import_cases(baseline, project, environment, force=force)
        validate_baseline(baseline)
        scope = document_scope(baseline, project, environment)
        with self._records(write=True) as records:
            return records.adopt(baseline, scope, rebind=rebind, force=force)

    def restore(
        self, project: str, environment: str | None, revision: int, *, force: bool
    ) -> Pinned:
        self._vet_scope(project, environment)
        with self._records(write=True) as records:
            return records.restore(project, environment, revision, force=force)

    def delete(self, project: str, environment: str | None) -> Deleted:
        self._vet_scope(project, environment)
        with self._records(write=True) as records:
            return records.delete(project, environment)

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
        self, project: str, stretch: TimeRange, selection: Selection, cases: dict[str, Case]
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

    def _measure_to_pin(self, project: str, stretch: TimeRange, selection: Selection) -> Figures:
        with self._reading() as reading:
            scope = choose_scope(reading, project, selection.environment, stretch)
        end = mark_end(self._database, project, scope.environment, stretch.end)
        with self._reading() as reading:
            figures, why_empty = self._measure(reading, scope, replace(stretch, end=end), selection)
        if why_empty:
            raise _EmptyWindowError(f"There is no traffic: {why_empty}.")
        return figures
