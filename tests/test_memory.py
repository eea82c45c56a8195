"""The memory check, on a host and in a container."""

from types import SimpleNamespace

import psutil
import pytest

import gridstan as gs
from gridstan import memory

GB = 10**9


@pytest.mark.parametrize(
    ("cgroup_limit", "free_gb"),
    [(None, 64), ("max", 64), (2**63 - 4096, 64), (4 * GB, 3), (GB // 2, 0)],
)
def test_available_memory_is_minimum_of_host_and_cgroup(
    cgroup_limit, free_gb, tmp_path, monkeypatch
):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB))
    monkeypatch.setattr(memory, "_CGROUP_LIMIT_PATHS", [tmp_path / "absent", tmp_path / "limit"])
    if cgroup_limit:
        (tmp_path / "limit").write_text(f"{cgroup_limit}\n")
    memory.check_available_memory(free_gb * 10**6, 31)
    message = rf"need about 3,200\.0 GB, but only {free_gb}\.0 GB of memory"
    with pytest.raises(gs.InputError, match=message):
        memory.check_available_memory(10**8, 1000)
