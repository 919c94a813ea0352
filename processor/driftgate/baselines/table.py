"""Recorded baselines: an append-only history for each scope, whose last entry is the record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, func, insert, select

from driftgate.baselines.pinning import gated_names
from driftgate.baselines.validation import decode_baseline
from driftgate.clock import to_datetime
from driftgate.documents.baseline import Action, Baseline, Revision
from driftgate.documents.figures import Scope, Window
from driftgate.store.schema import baselines


@dataclass(frozen=True)
class Record:
    baseline: Baseline
    public_url: str | None
    """The server's own, when the baseline was recorded."""


@dataclass(frozen=True)
class Note:
    """Where a revision came from."""

    text: str
    project: str | None = None
    """The project that the text names, which a reader must be allowed to see."""


@dataclass(frozen=True)
class _Summary:
    """Enough to list a revision without parsing its document."""

    window: Window | None = None
    gated_metrics: int = 0
    cases: int = 0
    noted_project: str | None = None


class Baselines:
    """The table of baselines. Appending needs a write transaction, to number revisions in order."""

    def __init__(self, connection: Connection, may_see: Callable[[str], bool]) -> None:
        self._connection, self._may_see = connection, may_see

    def current(self, project: str | None = None) -> list[Revision]:
        """The record of every scope that has one, or of one project's scopes."""
        later = baselines.alias("later")
        superseded = select(later.c.id).where(
            later.c.project == baselines.c.project,
            later.c.environment == baselines.c.environment,
            later.c.revision > baselines.c.revision,
        )
        own = [] if project is None else [baselines.c.project == project]
        records = self._revisions(*own, ~superseded.exists(), baselines.c.action != "delete")
        return sorted(records, key=lambda each: (each.project, each.environment or ""))

    def history(self, project: str) -> list[Revision]:
        """Every revision in every environment, the newest first."""
        return self._revisions(baselines.c.project == project)

    def load(self, scope: Scope, revision: int | None = None) -> Record | None:
        """None for a deletion, as for a revision that never was."""
        query = select(baselines.c.document, baselines.c.public_url).where(_in(scope))
        if revision is not None:
            query = query.where(baselines.c.revision == revision)
        row = self._connection.execute(query.order_by(baselines.c.revision.desc()).limit(1)).first()
        if row is None or row.document is None:
            return None
        return Record(decode_baseline(row.document), row.public_url)

    def append(
        self,
        scope: Scope,
        action: Action,
        record: Record | None,
        now: int,
        actor: str | None,
        note: Note | None = None,
    ) -> int:
        last = self._connection.scalar(select(func.max(baselines.c.revision)).where(_in(scope)))
        revision: int = (last or 0) + 1
        self._connection.execute(
            insert(baselines).values(
                project=scope.project,
                environment=scope.environment,
                revision=revision,
                action=action,
                recorded_at=now,
                public_url=record.public_url if record else None,
                note=note and note.text,
                actor=actor,
                summary=_to_json(_summarise(record.baseline, note) if record else _Summary()),
                document=_to_json(record.baseline) if record else None,
            )
        )
        return revision

    def _revisions(self, *conditions: ColumnElement[bool]) -> list[Revision]:
        columns = [column for column in baselines.c if column is not baselines.c.document]
        query = select(*columns).where(*conditions).order_by(baselines.c.id.desc())
        rows = self._connection.execute(query)
        return [self._revision(row) for row in rows if self._may_see(row.project)]

    def _revision(self, row: Row[Any]) -> Revision:
        summary = msgspec.json.decode(row.summary, type=_Summary)
        is_hidden = row.action == "rebind" and not self._may_see(summary.noted_project or "")
        return Revision(
            project=row.project,
            environment=Scope(row.project, row.environment).stated_environment,
            revision=row.revision,
            action=row.action,
            recorded_at=to_datetime(row.recorded_at),
            note="from another project" if is_hidden else row.note,
            actor=row.actor,
            window=summary.window,
            gated_metrics=summary.gated_metrics,
            cases=summary.cases,
        )


def _in(scope: Scope) -> ColumnElement[bool]:
    return (baselines.c.project == scope.project) & (baselines.c.environment == scope.environment)


def _summarise(baseline: Baseline, note: Note | None) -> _Summary:
    return _Summary(
        baseline.window,
        len(gated_names(baseline)),
        len(baseline.cases),
        note.project if note else None,
    )


def _to_json(document: object) -> str:
    return msgspec.json.encode(document).decode()
