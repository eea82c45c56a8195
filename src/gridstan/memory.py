"""Reject a request whose draws would not fit in memory."""

from pathlib import Path

import psutil

from gridstan.errors import InputError

_BYTES_PER_VALUE = 8
_COPY_COUNT = 4  # Reading, reshaping and summarizing draws holds about this many copies.
# A container's memory limit, in versions 2 and 1 of Linux's control groups.
_CGROUP_LIMIT_PATHS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_available_memory(draw_count: int, column_count: int) -> None:
    """Raise if the draws exceed the host's free memory, or what a container's limit leaves."""
    required_bytes = _COPY_COUNT * _BYTES_PER_VALUE * draw_count * column_count
    available_bytes = psutil.virtual_memory().available
    for path in map(Path, _CGROUP_LIMIT_PATHS):
        if path.exists() and (limit := path.read_text().strip()) != "max":
            remaining_bytes = max(int(limit) - psutil.Process().memory_info().rss, 0)
            available_bytes = min(available_bytes, remaining_bytes)
    if required_bytes > available_bytes:
        raise InputError(
            f"{draw_count:,} draws of {column_count:,} quantities need about "
            f"{required_bytes / 1e9:,.1f} GB, but only {available_bytes / 1e9:.1f} GB of memory is "
            "free. Request fewer draws or fewer quantities."
        )
