"""A version belongs to its first revision, in its own scope, until retention."""

from driftgate.clock import DAY
from driftgate.store.baselines import Scope
from driftgate.store.rollouts import first_revision


def test_a_version_keeps_its_first_revision_until_retention(database, upkeep, clock, settings):
    def first(revision, environment="prod"):
        with database.write() as connection:
            scope = Scope("shop", environment)
            return first_revision(connection, scope, "2", revision, clock.now())

    assert [first("a"), first("b"), first("b", "staging")] == ["a", "a", "b"]
    upkeep.expire()
    assert first("b") == "a"
    clock.advance(settings.retention + 2 * DAY)
    upkeep.expire()
    assert first("b") == "b"
