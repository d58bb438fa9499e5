import pytest

from dpplc.memory import _cgroup_caps


@pytest.mark.parametrize(
    ("membership", "folder", "name"),
    [
        ("0::/slurm/job/step\n", "", "memory.max"),
        ("5:cpu:/other\n4:memory:/slurm/job/step\n0::/\n", "memory", "memory.limit_in_bytes"),
    ],
    ids=["version 2", "version 1"],
)
def test_a_batch_jobs_own_limit_is_found(membership, folder, name, tmp_path):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership)
    top = tmp_path / "sys/fs/cgroup" / folder
    for group, limit in {"slurm/job/step": "max", "slurm/job": 200, "other": 1, "": 900}.items():
        (top / group).mkdir(parents=True, exist_ok=True)
        (top / group / name).write_text(f"{limit}\n")
    assert list(_cgroup_caps(tmp_path)) == [200, 900]
