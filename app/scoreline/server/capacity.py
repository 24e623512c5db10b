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
_LIMIT = 0.96
_LEAST_BYTES = 32 * MIB
# A library maps up to 100 MiB as it loads, and touches little of it. A tighter limit would leave it no room.
_LEAST_LIMIT = 400 * MIB


def worker_capacity(settings: Settings) -> int:
    if settings.max_memory_bytes:
        return settings.max_memory_bytes // settings.workers
    return max(int(_USABLE * _allowed(settings)) - _RESTING_BYTES, _LEAST_BYTES)


def worker_ceiling(settings: Settings) -> int:
    """The resident size past which work is stopped, whatever it was granted, before the system kills all."""
    return int(_CEILING * _allowed(settings))


def _allowed(settings: Settings) -> int:
    shared = [limit // settings.workers for limit in (*container_limits(Path("/")), *_machine_memory())]
    return min([*shared, *address_limits()], default=sys.maxsize)


class DataLimit:
    """Has Linux refuse an allocation that would get the container killed. One step can jump the ceiling."""

    def __init__(self, settings: Settings) -> None:
        self._resident = max(int(_LIMIT * _allowed(settings)), _LEAST_LIMIT)
        self._given = min(address_limits(), default=sys.maxsize)

    def renew(self) -> None:
        """Linux counts what is mapped, and a container what is touched. Gaps in the heap set them apart."""
        if sys.platform == "linux":
            import resource

            resident, data = _sizes()
            limit = min(self._resident + data - resident, self._given)
            resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))


def resident_bytes() -> int:
    return _sizes()[0]


def _sizes() -> tuple[int, int]:
    """Bytes resident, and mapped as data (proc(5)). 0 where the system does not tell."""
    try:
        pages = Path("/proc/self/statm").read_bytes().split()
    except OSError:
        return 0, 0
    return int(pages[1]) * mmap.PAGESIZE, int(pages[5]) * mmap.PAGESIZE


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
