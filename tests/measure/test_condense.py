import numpy as np
import pytest

from driftgate.clock import SECOND
from driftgate.measure.rows import Rows
from driftgate.series.fold import Unfolded
from driftgate.store.journal import condense
from tests.support.ingest import Ingest
from tests.support.reading import span_count
from tests.support.spans import request, span

STEP = {"parent_span_id": b"12345678"}


def some_spans(random, now):
    return [
        span(
            now - int(random.integers(3 * SECOND)),
            float(random.integers(1, 500)),
            f"step {random.integers(3)}",
            failed=random.random() < 0.2,
            trace_state=random.choice(["", "ot=th:8"], p=[0.9, 0.1]),
            **(STEP if random.random() < 0.8 else {}),
        )
        for _ in range(random.integers(300))
    ]


@pytest.mark.parametrize("seed", range(10))
def test_condensed_rows_fold_as_the_originals_do(ingest, clock, seed):
    random, now = np.random.default_rng(seed), clock.now()
    batches = [ingest.measure(request(some_spans(random, now), project)) for project in "aab"]
    labels = {label.id: label for b in batches for plan in b.plans for label in plan.unsaved}
    parts = [batch.rows.samples for batch in batches]

    def folded(samples):
        rows = Rows(samples, batches[0].rows.calls)
        buckets, _ = Unfolded.of(rows, lambda ids: labels).fold(now, lambda start, end: {})
        return [(each.stream, each.extent, each.content) for each in buckets]

    original = np.concatenate(parts)
    kept, absorbed = condense(parts)

    assert len(kept) < len(original) * 0.7
    assert folded(kept) == folded(original)
    assert sorted([*kept["fingerprint"], *absorbed]) == sorted(original["fingerprint"])


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_restart_remembers_spans_that_were_only_counted(
    database, settings, clock, ingest, upkeep, is_folded
):
    steps = [span(clock.now(), **STEP) for _ in range(100)]
    ingest.export(request(steps))
    if is_folded:
        upkeep.run()

    receipt = Ingest(database, settings, clock).export(request(steps[10:]))

    assert receipt.repeated == 90
    assert span_count(database, clock) == 100
