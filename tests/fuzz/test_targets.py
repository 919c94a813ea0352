"""The fuzz targets still reach past the parsers, so that a run of them means something."""

import pytest

from tests.fuzz import readers, scanner
from tests.otlp.test_from_json import DOCUMENT


def test_every_request_among_the_seeds_is_shown():
    # That document's one span has no start.
    assert [seed for seed in scanner.seeds() if not scanner.run(seed)] == [DOCUMENT]


def test_every_file_among_the_seeds_is_read():
    assert {seed[0] for seed in readers.seeds()} == set(range(len(readers.READERS)))
    assert [seed for seed in readers.seeds() if not readers.run(seed)] == []


@pytest.mark.parametrize("target", [scanner, readers])
def test_mutants_are_read_or_refused(target):
    seeds = target.seeds()
    mutants = (target.mutate(seeds[number % len(seeds)], number) for number in range(300))
    outcomes = [target.run(mutant) for mutant in mutants if mutant]
    assert min(outcomes.count(True), outcomes.count(False)) > 5
