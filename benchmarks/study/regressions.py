"""Regressions that are small, local or slow, which a quiet gate must still see."""

import json
from dataclasses import asdict
from functools import partial

import numpy as np

from benchmarks.study.deployment import deployed, generator
from benchmarks.study.outcomes import UNCHANGED, outcome, table
from benchmarks.study.traffic import Traffic, case_name

TRIALS = 60
"""Pins for each row."""

_CASES, _NOISE, _SIZE, _TRIALS_A_JOB = 30, 0.25, 200, 20
_SUITE, _OPERATIONS = "30 cases, 25% noise", "20 operations"
_SIGMAS = {f"200 requests, sigma {sigma}": sigma for sigma in (0.25, 0.5)}
_PROMPT = "a prompt adds 15% to cost"
_LOOP = "one case loops three times as long"
_TAIL = "a tenth are three times slower"
_CREEP = "5% slower a release, up to 41%"
_ONE_SLOW = "one is twice as slow"
_CELLS = [
    *((_SUITE, change) for change in (UNCHANGED, _PROMPT, _LOOP)),
    *((row, change) for row in _SIGMAS for change in (_TAIL, _CREEP)),
    (_OPERATIONS, _ONE_SLOW),
]
_NAMING = [(_SUITE, _LOOP), (_OPERATIONS, _ONE_SLOW)]
_INPUT_PRICE, _OUTPUT_PRICE = 2.5e-6, 1e-5


def jobs(trials):
    studies = {_SUITE: _suite, **dict.fromkeys(_SIGMAS, _requests), _OPERATIONS: _operations}
    return [
        partial(_repeated, study, row, range(first, min(trials, first + _TRIALS_A_JOB)))
        for row, study in studies.items()
        for first in range(0, trials, _TRIALS_A_JOB)
    ]


def report(outcomes):
    rows = [
        [
            ": ".join(cell),
            str(outcomes.count(*cell)),
            *(outcomes.share(*cell, verdict) for verdict in ("drift", "inconclusive", "pass")),
            outcomes.named(*cell) if cell in _NAMING else "",
        ]
        for cell in _CELLS
    ]
    return table(["Traffic", "Checks", "Drift", "Inconclusive", "Passes", "Named"], rows)


def misses(outcomes):
    yield from outcomes.misses(_SUITE, _PROMPT, drift=(90, 100))
    for row in _SIGMAS:
        yield from outcomes.misses(row, _TAIL, passes=5)
        yield from outcomes.misses(row, _CREEP, drift=(95, 100))
    for cell in _NAMING:
        if (share := outcomes.named(*cell)) < 90:
            yield f"{', '.join(cell)}: named in {share:.1f}% of checks; the target is at least 90%"


def _repeated(study, row, trials):
    with deployed() as service:
        for trial in trials:
            yield from study(service, row, generator(row, trial))


def _suite(service, row, random):
    sizes = random.lognormal(0, 0.5, _CASES)
    run, looping = partial(_run, random, sizes), random.integers(_CASES)
    service.pin_runs([run() for _ in range(3)])
    yield outcome(row, UNCHANGED, service.release(run(), "same", runs=1))
    # An average call costs as much as 1,600 input tokens.
    longer = run(prompt=0.15 * 1600 * sizes.mean())
    yield outcome(row, _PROMPT, service.release(longer, "prompt", runs=1))
    result = service.release(run(looping=looping), "loop", runs=1)
    text = json.dumps(asdict(result), default=str)
    named = [case for case in range(_CASES) if case_name(case) in text]
    # A result that lists most of the cases points at none of them.
    yield outcome(row, _LOOP, result, named=looping in named and len(named) <= _CASES // 6)


def _run(random, sizes, prompt=0, looping=None):
    """Each case makes one call, whose latency and output are noisy. The looping one makes three."""
    cases = np.arange(_CASES)
    request = np.repeat(cases, np.where(cases == looping, 3, 1))
    noise = random.lognormal(-(_NOISE**2) / 2, _NOISE, (2, len(request)))
    latency, output = sizes[request] * noise * [[2000], [200]]
    inputs = 800 * sizes[request] + prompt
    calls = {
        "request": request,
        "latency": latency,
        "input_tokens": inputs,
        "output_tokens": output,
        "cost": inputs * _INPUT_PRICE + output * _OUTPUT_PRICE,
    }
    return Traffic({"case": cases, "latency": np.bincount(request, latency) + 5}, calls)


def _requests(service, row, random):
    def draw(factor=1.0):
        return Traffic({"latency": random.lognormal(5, _SIGMAS[row], _SIZE) * factor})

    service.start_project()
    service.send(draw(), "pinned")
    service.pin()
    tail = np.where(random.permutation(_SIZE) < _SIZE // 10, 3, 1)
    yield outcome(row, _TAIL, service.release(draw(tail), "tail"))
    for release in range(1, 8):
        result = service.release(draw(1.05**release), f"creep-{release}")
        if result.verdict == "drift":
            break
    yield outcome(row, _CREEP, result)


def _operations(service, row, random):
    operations = random.permutation(np.repeat(np.arange(20), 100))
    before, after = random.lognormal(5, 0.5, (2, len(operations)))
    after[operations == 7] *= 2
    ends = np.arange(1, len(operations) + 1) * 5_000_000
    service.start_project()
    service.send(Traffic({"latency": before, "operation": operations, "end": ends}), "pinned")
    service.pin()
    result = service.release(Traffic({"latency": after, "operation": operations, "end": ends}), "2")
    blamed = {each.name for each in result.breakdown if each.blocks}
    named = result.verdict == "drift" and blamed == {"GET /route7"}
    yield outcome(row, _ONE_SLOW, result, named=named)
