"""Settings of the whole process: its allocator, its collector and its limits. None changes an answer."""

import ctypes
import gc
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
MMAP_THRESHOLD, TRIM_THRESHOLD, ARENAS = 32 * 2**20, 256 * 2**20, 1
# When memory is tight, only allocations under this size come from the heap. Whole columns are larger.
_SMALL_HEAP = 2**20
_GLIBC = platform.libc_ver()[0] == "glibc"


def configure_libraries() -> None:
    """Call before NumPy and pyarrow are imported."""
    # Idle BLAS threads spin, and take cores from other requests.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pyarrow's own allocator reserves a gigabyte, and shares no freed memory with NumPy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Pydantic would search every installed package for plugins, and would show them each request.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def keep_freed_memory(frugal: bool = False) -> None:
    """Lets glibc reuse freed memory. `frugal` keeps very little, for a process that needs all it can get."""
    if _GLIBC:
        # By default each large array is mapped afresh, and faulting its pages in costs more than the
        # arithmetic. One heap that keeps up to 256 MiB of freed memory lets the next array reuse it.
        mallopt = ctypes.CDLL(None).mallopt
        # Under `ulimit` the heap is kept small, because its free gaps count against the limit too.
        limited = frugal or bool(address_limits())
        mallopt(_M_MMAP_THRESHOLD, _SMALL_HEAP if limited else MMAP_THRESHOLD)
        mallopt(_M_TRIM_THRESHOLD, 8 * _SMALL_HEAP if limited else TRIM_THRESHOLD)
        mallopt(_M_ARENA_MAX, ARENAS)


def address_limits() -> list[int]:
    """The bytes that `ulimit -d` and `ulimit -v` allow this process, where they are set."""
    if sys.platform == "win32":
        return []
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS))
    return [limit for limit in limits if limit != resource.RLIM_INFINITY]


def tune_for_serving(frugal: bool = False) -> None:
    keep_freed_memory(frugal)
    # The event loop waits this long for the interpreter when another thread has it.
    sys.setswitchinterval(0.0005)
    # Imported modules never become garbage, so collections need not walk them.
    gc.freeze()
    # At the default of 700, collections take a third of the time of a merge of many summaries.
    gc.set_threshold(100_000)


def release_freed_memory() -> None:
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def limit_memory(size: int) -> None:
    """Has Linux refuse this process more than `size` bytes beyond what it has now. Other systems cannot."""
    if sys.platform == "linux":
        import resource

        import psutil

        limit = min([psutil.Process().memory_info().data + size, *address_limits()])
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


def become_expendable() -> None:
    """Makes this process the first to be killed for memory, and keeps it from dumping core."""
    if sys.platform != "win32":
        import resource

        # A core dump would write the data to disk.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If Linux has to kill a process for its memory, it takes this one first.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
