"""How often the first cause names the service at fault, on traces of injected faults.

Usage: python -m benchmarks.causes [FOLDER]. The folder has Nezha's traces of Online Boutique, as
`boutique.csv.gz` and `boutique_faults.csv`. Only the entry service is pinned and checked.
"""

import csv
import gzip
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks.study.deployment import MovedClock
from driftgate.clock import MINUTE
from driftgate.config import Settings
from driftgate.documents.requests import CheckOptions, Selection, SnapshotOptions
from driftgate.service.service import Service
from driftgate.store.database import Database
from tests.support.ingest import Ingest, Upkeep
from tests.support.spans import request

ENTRY = "frontend"
DATA = Path(__file__).parents[2] / "shared" / "data" / "traces"


def read_spans(folder):
    """The spans of each service, for the healthy traffic (under None) and for each fault."""
    with gzip.open(folder / "boutique.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    service_of = {(row["trace"], row["span"]): row["service"] for row in rows}
    found = defaultdict(lambda: defaultdict(list))
    for row in rows:
        start, parent = int(row["start_us"]) * 1000, int(row["parent"])
        is_served = service_of.get((row["trace"], row["parent"])) != row["service"]
        span = Span(
            trace_id=(int(row["trace"]) + 1).to_bytes(16),
            span_id=int(row["span"]).to_bytes(8),
            parent_span_id=parent.to_bytes(8) if parent else b"",
            name=row["name"],
            kind=Span.SPAN_KIND_SERVER if is_served else Span.SPAN_KIND_INTERNAL,
            start_time_unix_nano=start,
            end_time_unix_nano=start + int(row["duration_us"]) * 1000,
        )
        found[row["fault"] if row["phase"] == "during" else None][row["service"]].append(span)
    return found


def check_faults(folder):
    """Yields each fault, its check and that check's seconds. A fault is a release of the entry."""
    spans = read_spans(folder)
    with (folder / "boutique_faults.csv").open() as file:
        faults = list(csv.DictReader(file))
    with (
        TemporaryDirectory(prefix="driftgate-causes-") as temporary,
        closing(Database(f"{temporary}/store.db", create=True)) as database,
    ):
        parts = database, Settings(), MovedClock()
        ingest, upkeep, service, clock = Ingest(*parts), Upkeep(*parts), Service(*parts), parts[2]

        def send(by_service, version):
            everything = [span for own in by_service.values() for span in own]
            shift = clock.now() + MINUTE - min(span.start_time_unix_nano for span in everything)
            for span in everything:
                span.start_time_unix_nano += shift
                span.end_time_unix_nano += shift
            clock.sleep_until(max(span.end_time_unix_nano for span in everything) + MINUTE)
            for name, own in by_service.items():
                ingest.export(request(own, name, version if name == ENTRY else "healthy"))
            upkeep.run()

        send(spans[None], "healthy")
        service.snapshot(Selection(project=ENTRY), SnapshotOptions())
        for fault in faults:
            clock.sleep_until(clock.now() + 60 * MINUTE)
            send(spans[fault["fault"]], fault["fault"])
            selection = Selection(project=ENTRY, service_version=fault["fault"])
            began = time.perf_counter()
            result = service.check(selection, CheckOptions())
            yield fault, result, time.perf_counter() - began


def main(folder):
    right = drifted = 0
    for fault, result, seconds in check_faults(folder):
        named = result.causes[0].project if result.causes else "-"
        drifted += result.verdict == "drift"
        right += named == fault["service"]
        injected = f"{fault['kind']:15} {fault['service']:22}"
        print(f"{injected} {result.verdict:13} {named:22} {seconds:.2f} s")
    print(f"The first cause named the faulty service in {right} of the {drifted} that were drift.")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DATA)
