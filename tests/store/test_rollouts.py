"""A version belongs to its first revision, in its own scope, until retention."""

from random import Random

from driftgate.clock import DAY
from driftgate.documents.figures import MAX_NAME_LENGTH, Scope
from driftgate.releases.rollouts import first_revision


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


def test_the_longest_names_fit(database, clock):
    random, four_bytes_each = Random(1), range(0x20000, 0x2A000)
    project, environment, version = (
        "".join(map(chr, random.sample(four_bytes_each, MAX_NAME_LENGTH))) for _ in range(3)
    )
    with database.write() as connection:
        scope = Scope(project, environment)
        assert first_revision(connection, scope, version, "a", clock.now()) == "a"
