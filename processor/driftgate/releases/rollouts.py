"""Which revision each version was first rolled out as. Spans cannot tell two of them apart."""

from sqlalchemy import Connection, delete, select

from driftgate.documents.figures import Scope
from driftgate.measure.labels import Stream
from driftgate.store.appender import upsert
from driftgate.store.schema import rollouts


def first_revision(
    connection: Connection, scope: Scope, version: str, revision: str, now: int
) -> str:
    """Returns the revision that first asked about this version, recording this one if none has."""
    key = {"stream": Stream(scope.project, scope.environment, version).id}
    statement = upsert(connection.dialect, rollouts).on_conflict_do_nothing()
    connection.execute(statement, {**key, "revision": revision, "first_at": now})
    first: str = connection.execute(select(rollouts.c.revision).filter_by(**key)).scalar_one()
    return first


def expire(connection: Connection, before: int) -> None:
    connection.execute(delete(rollouts).where(rollouts.c.first_at < before))
