"""Timing requests and whole commands, and printing the result."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

DRIFTGATE = Path(sys.executable).with_name("driftgate")

Timings = Iterator[tuple[str, float]]
"""What was timed, and its seconds."""


def use_bytecode() -> None:
    """As an installation does, in every command started from here on."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@contextmanager
def timed(times: list[float]) -> Iterator[None]:
    began = time.perf_counter()
    yield
    times.append(time.perf_counter() - began)


def seconds(action: Callable[..., object], *arguments, **keywords) -> float:
    with timed(times := []):
        action(*arguments, **keywords)
    return times[0]


def typical(action: Callable[..., object], *arguments, **keywords) -> float:
    """The median of as many runs as begin within a second, up to nine."""
    times: list[float] = []
    while len(times) < 9 and sum(times) < 1:
        times.append(seconds(action, *arguments, **keywords))
    return median(times)


def run(*command: str | Path, codes: Sequence[int] = (0,), **options) -> str:
    """What it printed. A command that fails ends the benchmark."""
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if done.returncode not in codes:
        raise SystemExit(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def require_count(sent: int, counted: int) -> None:
    if counted != sent:
        raise SystemExit(f"{sent:,} spans were sent, but {counted:,} were counted")


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """In Markdown, each row as soon as it is measured."""
    print("|", " | ".join(heading), "|")
    print("|---" + "|--:" * (len(heading) - 1) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
