"""Runs the command that `driftgate run` wraps, and collects its spans in a temporary store."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from driftgate.cases.reading import case_files, join_runs, read_cases
from driftgate.cli.output import log_to_stderr
from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.cases import CaseResult
from driftgate.documents.requests import Operations
from driftgate.errors import DriftgateError
from driftgate.gate.policy import resolve_policy
from driftgate.measure.settings import MeasureSettings

_FREE_PORT = "127.0.0.1:0"
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_STDERR = 2

_OTLP = "OTEL_EXPORTER_OTLP_"
_FOR_THE_OLD_BACKEND = ("HEADERS", "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
_DROPPING_SPANS = ("OTEL_SDK_DISABLED", "OTEL_TRACES_SAMPLER", "OTEL_TRACES_SAMPLER_ARG")
_QUEUED_SPANS = 65_536  # An SDK silently drops a burst past its queue, of 2,048 by default.


class Trial:
    def __init__(
        self, command: list[str], cases: Sequence[Path], settings: Settings, *, quiet: bool
    ) -> None:
        if not shutil.which(command[0]):
            raise DriftgateError(
                f"Cannot run {command[0]!r}: no such program, or it is not executable. "
                "For a shell's syntax, use `-- sh -c '...'`."
            )
        self._command, self._cases, self._quiet = command, cases, quiet
        self.cases: dict[str, CaseResult] | None = None
        """The results of every run so far."""
        self._runs: list[dict[str, CaseResult]] = []
        # A deployed server's config may be given: its store and addresses are not this run's.
        judging = {
            name: getattr(settings, name) for name in (*MeasureSettings.model_fields, "policy")
        }
        self._settings = Settings(grpc=_FREE_PORT, http=_FREE_PORT).model_copy(update=judging)

    def samples_needed(self, project: str, min_samples: int | None) -> int:
        config, metrics = self._settings.policy, self._settings.definitions
        return resolve_policy(config, project, (), min_samples, configured=metrics).min_samples

    @contextmanager
    def store(self) -> Iterator[Operations]:
        """Open the temporary store directly, so that a baseline's source is always `local`."""
        from driftgate.service.service import Service
        from driftgate.store.database import Database

        with TemporaryDirectory(prefix="driftgate-") as folder:
            path = str(Path(folder, "run.db"))
            self._settings = self._settings.model_copy(update={"store": path})
            with closing(Database(path, create=True)) as database:
                yield Service(database, self._settings, Clock())

    @contextmanager
    def serving(self) -> Iterator[Callable[[], None]]:
        """Start a server on the open store, and yield a function that runs the command once."""
        from driftgate.server.one_port import one_port
        from driftgate.server.run import Server

        # The server is ready first. Starting beside the command, it could lose the earliest
        # spans, and would compete for the processor with what is being timed.
        with (
            log_to_stderr(),
            Server(self._settings, Clock()) as server,
            one_port(server.grpc_address, server.url.removeprefix("http://")) as url,
        ):
            yield partial(self._run, exporting_to(url, os.environ))

    def _run(self, environment: Mapping[str, str]) -> None:
        earlier = self._case_files()
        _run_to_success(self._command, environment, quiet=self._quiet)
        if stale := sorted(self._case_files() & earlier):
            raise DriftgateError(
                f"The command did not write {stale[0][0]}, so its cases are an earlier run's. "
                "Delete it, or have the command write it."
            )
        if (results := read_cases(*self._cases)) is not None:
            self._runs.append(results)
            self.cases = join_runs(self._runs)

    def _case_files(self) -> set[tuple[Path, int, int]]:
        """List the files of cases, each with its inode and time, which a write would change."""
        files = (file for path in self._cases for file in case_files(path) if file.is_file())
        return {(file, file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


def _run_to_success(command: list[str], environment: Mapping[str, str], *, quiet: bool) -> None:
    """Run the command, and raise if it fails or is interrupted. `quiet` sends stdout to stderr."""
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
            # Wait in steps, since a signal delivered to another thread would not end a long wait.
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


def exporting_to(url: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """Build an environment that exports traces to `url`, which must accept gRPC and HTTP."""
    variables = {name: value for name, value in inherited.items() if name not in _DROPPING_SPANS}
    variables.setdefault("OTEL_BSP_MAX_QUEUE_SIZE", str(_QUEUED_SPANS))
    for kind in ("METRICS", "LOGS"):
        _keep_away(variables, kind)
    _redirect_traces(variables, url)
    _bypass_proxies(variables, urlsplit(url).hostname or "")
    return variables


def _redirect_traces(variables: dict[str, str], url: str) -> None:
    for setting in _FOR_THE_OLD_BACKEND:
        variables.pop(f"{_OTLP}{setting}", None)
        variables.pop(f"{_OTLP}TRACES_{setting}", None)
    variables[f"{_OTLP}ENDPOINT"] = url
    variables[f"{_OTLP}TRACES_INSECURE"] = "true"
    # SDKs use the traces endpoint unchanged, so it needs a path for HTTP and none for gRPC.
    if own := variables.pop(f"{_OTLP}TRACES_ENDPOINT", None):
        has_path = "/" in own.split("://")[-1].rstrip("/")
        variables[f"{_OTLP}TRACES_ENDPOINT"] = f"{url}/v1/traces" if has_path else url
    exporters = _exporters(variables, "TRACES")
    if not any(name.startswith("otlp") for name in exporters):
        exporters.append("otlp")
    variables["OTEL_TRACES_EXPORTER"] = ",".join(exporters)


def _keep_away(variables: dict[str, str], kind: str) -> None:
    """Turn off OTLP export of metrics or logs, unless they have an endpoint of their own."""
    if variables.get(f"{_OTLP}{kind}_ENDPOINT"):
        for setting in _FOR_THE_OLD_BACKEND:
            if shared := variables.get(f"{_OTLP}{setting}"):
                variables.setdefault(f"{_OTLP}{kind}_{setting}", shared)
    else:
        others = [name for name in _exporters(variables, kind) if not name.startswith("otlp")]
        variables[f"OTEL_{kind}_EXPORTER"] = ",".join(others) or "none"


def _exporters(variables: dict[str, str], kind: str) -> list[str]:
    names = map(str.strip, variables.get(f"OTEL_{kind}_EXPORTER", "").split(","))
    return [name for name in names if name and name.lower() != "none"]


def _bypass_proxies(variables: dict[str, str], host: str) -> None:
    """Add `host` to every spelling of `no_proxy`, because programs read different ones."""
    general = variables.get("no_proxy") or variables.get("NO_PROXY")
    for name in ("no_proxy", "NO_PROXY", *({"no_grpc_proxy"} & variables.keys())):
        hosts = variables.get(name) or general
        variables[name] = hosts if hosts == "*" else ",".join(filter(None, [hosts, host]))
