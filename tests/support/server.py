"""`driftgate serve` as a process of its own."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_LISTENING = re.compile(r"listening: OTLP/gRPC on (\S+), HTTP on (\S+)\n")


@dataclass
class Serving:
    process: subprocess.Popen
    grpc_address: str
    url: str
    log: Path


@contextmanager
def serving(folder, *flags, **popen):
    """`flags` may replace the free ports and the store in `folder`."""
    defaults = {"--store": folder / "store.db", "--grpc": "127.0.0.1:0", "--http": "127.0.0.1:0"}
    unset = [
        part for flag, value in defaults.items() if flag not in flags for part in (flag, value)
    ]
    command = [sys.executable, "-m", "driftgate", "serve", *map(str, (*flags, *unset))]
    log = folder / f"serve-{time.monotonic_ns()}.log"
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr, **popen) as process:
        try:
            deadline = time.monotonic() + 300
            while not (listening := _LISTENING.search(log.read_text())):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield Serving(process, *listening.groups(), log)
        finally:
            process.terminate()
