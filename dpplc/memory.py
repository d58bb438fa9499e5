"""How much memory the system has left for this process."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def available_memory() -> float:
    """The bytes that this process can still take; infinite where the system does not say."""
    if sys.platform == "win32":
        return float("inf")
    import resource

    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    bounds = [_read_size("/proc/meminfo", "MemAvailable:") or physical]
    caps = {resource.RLIMIT_AS: "VmSize:", resource.RLIMIT_DATA: "VmData:"}
    for kind, usage in caps.items():
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            bounds.append(cap - _read_size("/proc/self/status", usage))
    bounds += [cap - _read_size("/proc/self/status", "RssAnon:") for cap in _cgroup_caps()]
    return max(0, min(bounds))


def _cgroup_caps() -> Iterator[int]:
    """The limits of the container or batch job that the process runs in, and of its parents."""
    root = Path("/sys/fs/cgroup")
    files = [root / "memory" / "memory.limit_in_bytes", root / "memory.max"]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().partition("0::/")[2].partition("\n")[0])
        files += [root / group / "memory.max" for group in (own, *own.parents)]
    for file in files:
        with suppress(OSError, ValueError):  # no such file, or "max" for no limit
            yield int(file.read_text())


def _read_size(path: str, key: str) -> int:
    """The bytes on a line of one of Linux's status files; 0 if there is no such line."""
    with suppress(OSError):
        for line in Path(path).read_text(errors="replace").splitlines():
            if line.startswith(key):
                return int(line.split()[1]) * 1024
    return 0


def describe_size(n_bytes: float) -> str:
    """Write a size for a message, in a form that ``memory_limit`` accepts."""
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e10 else f"{-(-n_bytes // 1e6):.0f} MB"
