"""Cutting the trees of buckets at a snapshot's end."""

from driftgate.clock import SECOND
from driftgate.store.buckets import Buckets
from driftgate.store.database import Database
from driftgate.windows.tiers import cover


def mark_end(database: Database, project: str, environment: str, instant: int) -> int:
    """Keep buckets from ever merging across a snapshot's end. Returns the edge really used."""
    with database.write() as connection:
        buckets = Buckets(connection)
        roots = buckets.roots(project, environment)
        edge = cover(roots, 0, instant - instant % SECOND, buckets.children).end
        opened = cover(roots, 0, edge, buckets.children).opened
        removed = {bucket.id for bucket in opened}
        orphans = [child for family in buckets.children(opened).values() for child in family]
        buckets.set_parents([(child, None) for child in orphans if child.id not in removed])
        buckets.remove(opened)
        buckets.add_mark(project, environment, edge)
    return edge
