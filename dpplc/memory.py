"""How much memory the system has left for this process."""

import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# What a free-threaded Python and its libraries take beyond an ordinary one.
FREE_THREADING_BYTES = 18_000_000 if sysconfig.get_config_var("Py_GIL_DISABLED") else 0


def available_memory() -> int:
    """The bytes that this process can still take, within Linux's caps on it."""
    import psutil

    bounds = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, size in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (cap := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                bounds.append(cap - size)
        bounds += [cap - (used.rss - used.shared) for cap in _cgroup_caps()]
    return max(0, min(bounds))


def _cgroup_caps(root: Path = Path("/")) -> Iterator[int]:
    """The limits of the container or batch job that the process runs in, and of its parents."""
    groups = {"": "/", "memory": "/"}  # by controller; version 2 has one hierarchy, with no name
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    for controller, name in ("", "memory.max"), ("memory", "memory.limit_in_bytes"):
        own = Path(groups[controller].lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such file, or "max" for no limit
                yield int((root / "sys/fs/cgroup" / controller / folder / name).read_text())


def describe_size(n_bytes: float) -> str:
    """Write a size for a message, in a form that ``memory_limit`` accepts."""
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e10 else f"{-(-n_bytes // 1e6):.0f} MB"
