"""The entry point. Whatever goes wrong, the exit code must not read as a verdict."""

import gc
import io
import os
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from driftgate.errors import DriftgateError

_INTERRUPTED = 130
_ALLOCATIONS_PER_COLLECTION = 200_000


def main() -> NoReturn:
    # A client command is mostly imports: many objects for the collector to walk, and few to free.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        from driftgate.cli.app import run

        code = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BaseException as error:
        # The result was not delivered: a closed pipe, a full disk, a broken install.
        code = DriftgateError.exit_code
        with suppress(Exception):
            print(*traceback.format_exception_only(error), end="", file=sys.stderr)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
    sys.exit(code)
