"""Prints the tables of docs/method.md. Exits 1 if the gate misses a target."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import chain

from benchmarks.study import draws, flaky, regressions, runs, service
from benchmarks.study.outcomes import Outcomes
from benchmarks.study.series import RECORDINGS

PARTS = {
    "runs": runs,
    "flaky": flaky,
    "service": service,
    "draws": draws,
    "regressions": regressions,
}
"""Each has a default for `TRIALS`, `jobs` that yield outcomes, a `report` and its `misses`."""


def finish(job):
    return list(job())


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    usual = ", ".join(f"{part.TRIALS} for {name}" for name, part in PARTS.items())
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--trials", type=int, help=f"pins for each row or agent (default: {usual})")
    parser.add_argument("--why", action="store_true", help="tally what made unchanged checks red")
    options = parser.parse_args(arguments)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)!r}. Choose from {', '.join(PARTS)}.")
    if options.trials is not None and options.trials < 1:
        parser.error("--trials must be at least 1.")
    return options


def main(arguments=None):
    options, missed = parse(arguments), []
    if not RECORDINGS.exists():
        print(f"{RECORDINGS} is absent, so only made-up traffic is studied.", file=sys.stderr)
    with ProcessPoolExecutor() as pool:
        for name in options.parts or PARTS:
            part = PARTS[name]
            jobs = part.jobs(options.trials or part.TRIALS)
            if not jobs:
                missed.append(f"{name}: not studied, because its recording is absent")
                continue
            outcomes = Outcomes(chain.from_iterable(pool.map(finish, jobs)))
            print(part.__doc__, part.report(outcomes), sep="\n\n", end="\n\n", flush=True)
            if options.why:
                print(*outcomes.why(), sep="\n", end="\n\n", flush=True)
            missed += part.misses(outcomes)
    print("\n".join(f"MISSED {miss}" for miss in missed) or "Every target is met.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
