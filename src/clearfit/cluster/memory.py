"""How much memory there is to work in."""

from pathlib import Path

import psutil

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def local_memory() -> int:
    """The bytes that this process may use: the machine's, or its container's limit."""
    limits = [psutil.virtual_memory().total]
    for path in map(Path, _CGROUP_LIMITS):
        if path.is_file() and (text := path.read_text("ascii").strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def can_gather(size: float) -> bool:
    """Whether this many bytes may be brought to this process, which briefly holds them twice."""
    return size <= local_memory() / 3
