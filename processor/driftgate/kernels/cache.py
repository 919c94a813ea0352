"""Compiled kernels on disk.

Numba's own cache fails at import where it cannot write, does not read a folder that it cannot
write to, and after an upgrade keeps code that a kernel took from another module.
"""

import logging
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import xxhash
from numba.core import caching, config, serialize
from numba.core.compiler import CompileResult

_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (driftgate[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_CHECK_BYTES = 16

log = logging.getLogger(__name__)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """A file for each signature and processor, which starts with a hash of itself and its source.

    It is read from the first folder that has it, and written to the first that takes it: the
    package's `__pycache__`, then the user's cache. NUMBA_CACHE_DIR replaces both.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        file = function.__code__.co_filename
        # Now, and not when it is compiled: by then, an upgrade may have replaced the files.
        self._source = _source_hash(Path(file))
        usual = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        locators = [caching.UserProvidedCacheLocator] if config.CACHE_DIR else usual
        self._folders = [Path(locator(function, file).get_cache_path()) for locator in locators]

    def load_overload(self, signature: Any, context: Any) -> Any:
        # No `context.refresh()`: it imports the whole compiler, which loading does not need.
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                stored = file.read_bytes()
                if stored[:_CHECK_BYTES] == self._check(code := stored[_CHECK_BYTES:]):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        assert not compiled.library.has_dynamic_globals, f"{self._name} holds an address"
        code = serialize.dumps(compiled._reduce())
        for file in self._files(signature, compiled.codegen):
            with suppress(OSError):
                return _replace(file, self._check(code) + code)
        return _warn_once()

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        python = sys.implementation.cache_tag
        variant = repr((signature, codegen.magic_tuple(), python, config.BOUNDSCHECK))
        name = f"{self._name}-{xxhash.xxh3_64_hexdigest(variant.encode())}.nbc"
        return [folder / name for folder in self._folders]

    def _check(self, code: bytes) -> bytes:
        return xxhash.xxh3_128_digest(self._source + code)


def _replace(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{secrets.token_hex(8)}")
    try:
        draft.write_bytes(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


@cache
def _warn_once() -> None:
    log.warning(
        "Compiled kernels cannot be saved, so every start compiles them again. "
        "Set NUMBA_CACHE_DIR to a folder that this user can write to."
    )


@cache
def _source_hash(file: Path) -> bytes:
    """Of a module and all that it imports from this package, which its kernels may have inlined."""
    files = [file]
    for each in files:
        files += [other for other in _read(each)[1] if other not in files]
    texts = [numba.__version__, np.__version__, *(_read(each)[0] for each in files)]
    return xxhash.xxh3_128_digest("\0".join(texts).encode())


@cache
def _read(file: Path) -> tuple[str, list[Path]]:
    """A module's text, and the modules that it imports."""
    text = file.read_text(encoding="utf-8")
    candidates = [
        _SOURCES / f"{module.replace('.', '/')}{member}.py"
        for module, names in _IMPORT.findall(text)
        for member in ("", *(f"/{name}" for name in re.findall(r"\w+", names)))
    ]
    return text, list(dict.fromkeys(filter(Path.is_file, candidates)))
