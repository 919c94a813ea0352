"""The command that `driftgate run` wraps."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from driftgate.errors import DriftgateError

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_STDERR = 2


def require_program(command: list[str]) -> None:
    if not shutil.which(command[0]):
        raise DriftgateError(
            f"Cannot run {command[0]!r}: no such program, or it is not executable. "
            "For a shell's syntax, use `-- sh -c '...'`."
        )


def run_to_success(command: list[str], environment: Mapping[str, str], *, quiet: bool) -> None:
    """`quiet` moves its stdout to stderr. One that was told to stop has not succeeded."""
    received: list[signal.Signals] = []
    child: subprocess.Popen[bytes] | None = None

    def pass_on(number: int, _frame: object) -> None:
        received.append(signal.Signals(number))
        # A terminal has already sent these to the child, which may take a second one as "abort".
        if child and not (received[-1].name in _FROM_THE_KEYBOARD and _in_the_foreground()):
            child.send_signal(number)

    with ExitStack() as handlers:
        for number in signal.Signals:
            if number.name in _PASSED_ON and signal.getsignal(number) != signal.SIG_IGN:
                handlers.callback(signal.signal, number, signal.signal(number, pass_on))
        try:
            child = subprocess.Popen(command, env=environment, stdout=_STDERR if quiet else None)
        except OSError as error:
            raise DriftgateError(f"Cannot run {command[0]!r}: {error.strerror}.") from None
        if received:
            child.send_signal(received[0])
        while child.poll() is None:
            # Not `wait()`: a signal that one of the server's threads received would not end it.
            with suppress(subprocess.TimeoutExpired):
                child.wait(1)

    if received:
        ending = f"was stopped by {received[0].name}"
    elif child.returncode < 0:
        ending = f"was killed by signal {-child.returncode}"
    elif child.returncode:
        ending = f"exited with {child.returncode}"
    else:
        return
    raise DriftgateError(f"The command {command[0]!r} {ending}, so nothing was checked or pinned.")


def _in_the_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
