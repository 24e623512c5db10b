"""How much memory a worker may give to requests."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from scoreline.runtime import address_limits
from scoreline.settings import MIB, Settings

# A worker that has read every file format and drawn a picture rests at about this.
_RESTING_BYTES = 160 * MIB
# The rest is for what no request is charged for: sockets, small requests, gaps in the heap.
_USABLE = 0.85
_CEILING = 0.9
_LEAST_BYTES = 32 * MIB
# The libraries map 300 MiB and touch half of it. Under a tighter limit, some could not be loaded.
_LEAST_LIMIT = 512 * MIB


def worker_capacity(settings: Settings) -> int:
    if settings.max_memory_bytes:
        return settings.max_memory_bytes // settings.workers
    return max(int(_USABLE * _allowed(settings)) - _RESTING_BYTES, _LEAST_BYTES)


def worker_ceiling(settings: Settings) -> int:
    """The resident size past which work is stopped, whatever it was granted, before the system kills all."""
    return int(_CEILING * _allowed(settings))


def worker_limit(settings: Settings) -> int:
    """The most that it may map. One step of work can go from under the ceiling to far over it."""
    return max(_allowed(settings), _LEAST_LIMIT)


def _allowed(settings: Settings) -> int:
    shared = [limit // settings.workers for limit in (*container_limits(Path("/")), *_machine_memory())]
    return min([*shared, *address_limits()], default=sys.maxsize)


def resident_bytes() -> int:
    """0 where the system does not tell."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def container_limits(root: Path) -> Iterator[int]:
    """Those of this process's control group and of each one above it, in version 2 or 1 (cgroups(7))."""
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                # A container sees only its own part of the tree, and no limit is written as "max".
                with suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


def _machine_memory() -> Iterator[int]:
    if sys.platform != "win32":
        yield os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
