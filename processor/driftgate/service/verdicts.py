"""The present verdict of every pinned scope, for `/metrics` and the list page."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy.exc import SQLAlchemyError

from driftgate.baselines.records import Records
from driftgate.clock import MINUTE
from driftgate.documents.baseline import Revision
from driftgate.documents.requests import CheckOptions, Selection
from driftgate.documents.result import VERDICTS, CheckResult, as_check_result
from driftgate.errors import BugError, DriftgateError, UnavailableError
from driftgate.releases.choose import Question
from driftgate.series.reading import Reader
from driftgate.service.check import check_metrics
from driftgate.service.context import Context

AT_ONCE = 20
"""The most scopes that are checked while a caller waits, or in one snapshot."""
RENEWED_AFTER = MINUTE
OLDEST_SHOWN = 5 * MINUTE
_URGENT_AFTER = 3 * MINUTE
_USUAL_SHARE, _URGENT_SHARE = 0.1, 0.5
"""The share of one core that renewing verdicts may take away from ingest."""

_PENDING = CheckResult(
    verdict="inconclusive",
    exit_code=VERDICTS.index("inconclusive"),
    summary="Waiting for its turn to be checked.",
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScopeVerdict:
    record: Revision
    """The scope, and which of its baselines was compared."""
    result: CheckResult
    """Its breakdown has only the rows that count toward the verdict."""
    checked_at: int | None
    """None while it waits for its turn."""


Judge = Callable[[Sequence[Revision]], list[ScopeVerdict]]


def check_scopes(context: Context, current: Sequence[Revision]) -> list[ScopeVerdict]:
    """Checks the metrics of each scope against its record, in one snapshot of the store."""
    now = context.clock.now()
    with context.database.read() as connection:
        records = Records(connection, context.address, now, context.grant)
        reader = Reader(connection, now, context.grant)
        return [
            ScopeVerdict(each, _check(context, reader, records, each, now), now) for each in current
        ]


def _check(
    context: Context, reader: Reader, records: Records, record: Revision, now: int
) -> CheckResult:
    """Checks one scope. An error becomes its verdict, so that the others are still shown."""
    try:
        baseline = records.checkable(record)
        selection = Selection(**vars(baseline.source.scope))
        question = Question(selection=selection, now=now, asker="watcher")
        # These verdicts are shared among tokens, and a cause may name another project.
        result = check_metrics(
            context, reader, baseline.source, question, CheckOptions(), baseline, find_causes=False
        )
    except DriftgateError as error:
        return as_check_result(error)
    except SQLAlchemyError:
        raise
    except Exception:
        log.exception("Checking %r failed", record.project)
        return as_check_result(BugError())
    return replace(result, breakdown=[row for row in result.breakdown if row.blocks])


class VerdictCache:
    """A server's recent verdicts. They are renewed in the background, while someone asks."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._known: dict[tuple[str, str | None], ScopeVerdict] = {}
        self._renewing: threading.Thread | None = None
        self._closed = threading.Event()

    def close(self) -> None:
        self._closed.set()
        if renewing := self._renewing:
            renewing.join()

    def of(self, records: Sequence[Revision], judge_all: Judge, now: int) -> list[ScopeVerdict]:
        """A verdict for each record. Read them just before, so that a new pin or outage shows."""
        if len(records) <= AT_ONCE:
            return judge_all(records)
        with self._guard:
            self._known = {
                scope: each for scope, each in self._known.items() if _age(each, now) < OLDEST_SHOWN
            }
            idle = self._renewing is None
        if idle and (missing := [each for each in records if not self._find(each)]):
            self._remember(judge_all(missing[:AT_ONCE]))
        verdicts = [self._find(each) or ScopeVerdict(each, _PENDING, None) for each in records]
        due = [each for each in verdicts if _age(each, now) >= RENEWED_AFTER]
        due.sort(key=lambda each: each.checked_at or 0)
        with self._guard:
            if due and self._renewing is None:
                self._renewing = threading.Thread(
                    target=self._renew, args=(due, judge_all, now), name="verdicts", daemon=True
                )
                self._renewing.start()
        return verdicts

    def _find(self, record: Revision) -> ScopeVerdict | None:
        known = self._known.get((record.project, record.environment))
        return known if known and known.record.revision == record.revision else None

    def _remember(self, verdicts: Sequence[ScopeVerdict]) -> None:
        with self._guard:
            self._known |= {
                (each.record.project, each.record.environment): each for each in verdicts
            }

    def _renew(self, due: Sequence[ScopeVerdict], judge_all: Judge, now: int) -> None:
        """Checks the oldest first, and hurries while a verdict is missing or about to expire."""
        try:
            spent = 0.0
            for start in range(0, len(due), AT_ONCE):
                batch = due[start : start + AT_ONCE]
                share = _URGENT_SHARE if _age(batch[0], now) >= _URGENT_AFTER else _USUAL_SHARE
                if self._closed.wait(spent / share - spent):
                    break
                began = time.thread_time()
                self._remember(renewed := judge_all([each.record for each in batch]))
                spent, now = time.thread_time() - began, renewed[0].checked_at or now
        except UnavailableError as error:
            log.warning("Verdicts were not renewed. %s", error)
        finally:
            self._renewing = None


def _age(verdict: ScopeVerdict, now: int) -> int:
    """How long ago it was checked. A time in the future counts as old, as the clock went back."""
    return abs(now - (verdict.checked_at or 0))
