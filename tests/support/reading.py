"""What a store holds, below the rules of any command."""

from driftgate.clock import TimeRange
from driftgate.documents.figures import Scope
from driftgate.series.buckets import FOREVER
from driftgate.series.reading import Reader


def measured(database, clock, start=0, end=FOREVER, project="shop"):
    with database.read() as connection:
        reading = Reader(connection, clock.now())
        versions = [each.version for each in reading.senders(project)]
        return reading.tallies(Scope(project, "unset"), versions, TimeRange(start, end))


def span_count(database, clock, project="shop", end=FOREVER):
    spans = measured(database, clock, end=end, project=project).tallies.overall.get("spans")
    return spans.count if spans else 0
