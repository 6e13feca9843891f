import pytest

from clearfit.cluster import memory


@pytest.mark.parametrize(
    ("line", "mount", "name"),
    [("0::/job/step", "", "memory.max"), ("4:memory:/job/step", "memory", "memory.limit_in_bytes")],
)
def test_the_least_limit_of_nested_cgroups_holds(tmp_path, monkeypatch, line, mount, name):
    root = tmp_path / "sys/fs/cgroup" / mount
    (root / "job/step").mkdir(parents=True)
    for group, limit in [("", 9000), ("job", 5000), ("job/step", "max")]:
        (root / group / name).write_text(f"{limit}\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"3:cpu,cpuacct:/other\n{line}\n")
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    assert memory.local_memory() == 5000
