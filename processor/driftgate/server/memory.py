"""Keeping a server's resident memory small and level, on Linux with glibc."""

import ctypes
import gc
import mmap
import platform
import re
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
_LLVM_MAPPING = re.compile(
    rb"^(\w+)-(\w+) r-.p .*/libllvmlite\.so$(?s:.*?)^Anonymous: +(\d+) kB", re.MULTILINE
)


def tune_allocator() -> None:
    """By default each thread hoards freed memory, while each large buffer faults in afresh."""
    if _HAS_GLIBC:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_THRESHOLD, 16 << 20)
        mallopt(_TRIM_THRESHOLD, 64 << 20)


def release_unused() -> None:
    """Left alone, SQLAlchemy's cycles wait minutes for a collection, and glibc keeps its holes."""
    gc.collect()
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def release_compiler() -> None:
    """Once the kernels are loaded, LLVM's 60 MB lie unused. If needed, they are read in again."""
    if _HAS_GLIBC:
        libc = ctypes.CDLL(None)
        for *bounds, changed in _LLVM_MAPPING.findall(Path("/proc/self/smaps").read_bytes()):
            start, end = (int(bound, 16) for bound in bounds)
            if not int(changed):  # Relocated pages differ from the file's.
                size = ctypes.c_size_t(end - start)
                libc.madvise(ctypes.c_void_p(start), size, mmap.MADV_DONTNEED)
