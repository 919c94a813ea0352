"""One run of a command, with a server and a store that last no longer."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from driftgate.cases.reading import case_files, read_cases
from driftgate.cli.child import exporting_to, require_program, run_to_success
from driftgate.cli.output import log_to_stderr
from driftgate.clock import Clock
from driftgate.config import Settings
from driftgate.documents.cases import CaseResult
from driftgate.documents.requests import Operations
from driftgate.errors import DriftgateError
from driftgate.measure.settings import MeasureSettings

_FREE_PORT = "127.0.0.1:0"


class Trial:
    def __init__(
        self, command: list[str], cases: Path | None, settings: Settings, *, quiet: bool
    ) -> None:
        require_program(command)
        self._command, self._cases, self._quiet = command, cases, quiet
        # A deployed server's config may be given: its store and addresses are not this run's.
        judging = {
            name: getattr(settings, name) for name in (*MeasureSettings.model_fields, "policy")
        }
        self._settings = Settings(grpc=_FREE_PORT, http=_FREE_PORT).model_copy(update=judging)

    @contextmanager
    def store(self) -> Iterator[Operations]:
        """Read directly, so that the source is `local` whatever the ports were."""
        from driftgate.service.service import Service
        from driftgate.store.database import Database

        with TemporaryDirectory(prefix="driftgate-") as folder:
            path = str(Path(folder, "run.db"))
            self._settings = self._settings.model_copy(update={"store": path})
            with closing(Database(path, create=True)) as database:
                yield Service(database, self._settings, Clock())

    def run(self) -> dict[str, CaseResult] | None:
        """Fills the open store, and returns the cases that the command wrote."""
        from driftgate.server.one_port import one_port
        from driftgate.server.run import Server

        earlier = self._case_files()
        # The server is ready first. Starting beside the command, it could lose the earliest
        # spans, and would compete for the processor with what is being timed.
        with (
            log_to_stderr(),
            Server(self._settings, Clock()) as server,
            one_port(server.grpc_address, server.url.removeprefix("http://")) as url,
        ):
            run_to_success(self._command, exporting_to(url, os.environ), quiet=self._quiet)
        if stale := sorted(self._case_files() & earlier):
            raise DriftgateError(
                f"The command did not write {stale[0][0]}, so its cases are an earlier run's. "
                "Delete it, or have the command write it."
            )
        return read_cases(self._cases)

    def _case_files(self) -> set[tuple[Path, int, int]]:
        """Each with what any write to it would change."""
        files = filter(Path.is_file, case_files(self._cases) if self._cases else [])
        return {(file, file.stat().st_ino, file.stat().st_mtime_ns) for file in files}
