"""Other programs' servers, on loopback ports that were free."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager


def free_addresses(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in held]


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)


@contextmanager
def listening(command, addresses, environment=None):
    """Run `command`, and yield its process once it accepts connections at every address."""
    with tempfile.TemporaryFile("w+") as log:
        environment = os.environ | (environment or {})
        process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

        def ready():
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"{command[0]} exited with {process.returncode}:\n{log.read()}")
            return all(map(_accepts, addresses))

        try:
            wait_until(ready, f"{command[0]} to listen")
            yield process
        finally:
            process.terminate()
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _accepts(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0
