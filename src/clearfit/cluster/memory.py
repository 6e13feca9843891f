"""How much memory there is to work in."""

from pathlib import Path

import psutil

_ROOT = Path("/")
# Each version of cgroups: its controller's name in /proc, where it is mounted, and its limit.
_CGROUPS = [("", "", "memory.max"), ("memory", "memory", "memory.limit_in_bytes")]


def local_memory() -> int:
    """The bytes that this process may use: the machine's, or the least limit of its cgroups.

    psutil knows no cgroups, and Dask reads only the outermost, which under systemd or a batch
    scheduler is not the one that holds the limit.
    """
    limits, listing = [psutil.virtual_memory().total], _ROOT / "proc/self/cgroup"
    lines = listing.read_text("utf-8").splitlines() if listing.is_file() else []
    groups = dict(line.split(":", 2)[1:] for line in lines)
    for controller, mount, name in _CGROUPS:
        own = Path(groups.get(controller, "").lstrip("/"))
        for group in (own, *own.parents):
            path = _ROOT / "sys/fs/cgroup" / mount / group / name
            if path.is_file() and (text := path.read_text("ascii").strip()).isdecimal():
                limits.append(int(text))
    return min(limits)


def can_gather(size: float) -> bool:
    """Whether this many bytes may be brought to this process, which briefly holds them twice."""
    return size <= local_memory() / 3
