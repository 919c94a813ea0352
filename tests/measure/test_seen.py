import numpy as np

from driftgate.clock import MINUTE
from driftgate.ingest.seen import Seen


def count_new(seen, keys, now=0):
    with seen.admitting(now, len(keys)) as admission:
        admission.fresh(keys)
        return admission.count


def random_keys(shape):
    return np.random.default_rng(1).integers(-(2**63), 2**63, shape)


def test_the_latest_spans_up_to_the_capacity_are_all_remembered():
    seen, batches = Seen(capacity=100_000), random_keys((3500, 1000))
    for number, batch in enumerate(batches):  # Long enough for generation numbers to wrap.
        assert count_new(seen, batch) == 1000
        if number % 97 == 0:
            assert count_new(seen, batches[max(0, number - 99) : number + 1].ravel()) == 0
    assert count_new(seen, batches[-200]) == 1000


def test_spans_are_remembered_for_ten_minutes():
    seen, keys = Seen(), random_keys(100)
    assert count_new(seen, keys, now=0) == 100
    assert count_new(seen, keys, now=10 * MINUTE) == 0
    assert count_new(seen, keys, now=22 * MINUTE) == 100
