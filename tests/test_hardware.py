"""The limits of containers, batch jobs and services, laid out as Linux shows them."""

import os

import psutil
import pytest

from federated import hardware

GB = 1 << 30
VERSION_2 = ("0::/slurm/job/step", "/ {}/unified rw shared:4 - cgroup2 cgroup2 rw,nsdelegate")
VERSION_1 = (
    "5:cpuset:/\n4:memory:/docker/1\n3:cpu,cpuacct:/docker/1",
    "/docker/1 {0}/cpu ro - cgroup cgroup rw,cpu,cpuacct\n/docker/1 {0}/memory ro - cgroup cgroup rw,memory",
)


@pytest.mark.parametrize(
    ("layout", "files", "cores", "memory"),
    [
        (VERSION_2, {"unified/slurm/job/step": {"cpu.max": "max 100000", "memory.max": "max"}}, 64, 100),
        (
            VERSION_2,
            {
                "unified/slurm/job/step": {"cpu.max": "800000 100000", "memory.max": "max"},
                "unified/slurm/job": {
                    "cpu.max": "250000 100000",
                    "memory.max": 8 * GB,
                    "memory.current": 7 * GB,
                    "memory.stat": f"anon {4 * GB}\nactive_file {GB}\ninactive_file {2 * GB}\n",
                },
            },
            3,
            4,
        ),
        (
            ("0::/", VERSION_2[1]),
            {"unified": {"cpu.max": "50000 100000", "memory.max": 2 * GB, "memory.current": GB}},
            1,
            1,
        ),
        (
            VERSION_1,
            {
                "cpu": {"cpu.cfs_quota_us": 200000, "cpu.cfs_period_us": 100000},
                "memory": {
                    "memory.limit_in_bytes": 4 * GB,
                    "memory.usage_in_bytes": 3 * GB,
                    "memory.stat": f"inactive_file 0\ntotal_inactive_file {GB}\n",
                },
            },
            2,
            2,
        ),
        (
            VERSION_1,
            {
                "cpu": {"cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000},
                "memory": {"memory.limit_in_bytes": 9223372036854771712, "memory.usage_in_bytes": GB},
            },
            64,
            100,
        ),
        (None, {}, 64, 100),
    ],
)
def test_the_tightest_limit_counts(layout, files, cores, memory, tmp_path, monkeypatch):
    machine = psutil.virtual_memory()._replace(available=100 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(hardware, "_PROCESS", tmp_path)
    if layout:
        (tmp_path / "cgroup").write_text(f"{layout[0]}\n")
        mounts = ["/ / rw - ext4 /dev/sda rw", *layout[1].format(tmp_path).split("\n")]
        (tmp_path / "mountinfo").write_text("".join(f"30 23 0:26 {mount}\n" for mount in mounts))
    for folder, limits in files.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in limits.items():
            (tmp_path / folder / name).write_text(f"{content}".rstrip() + "\n")
    assert (hardware.available_cores(), hardware.available_memory()) == (cores, memory * GB)
    monkeypatch.setattr(os, "environ", {})
    hardware.hold_blas_to_quota()
    assert os.environ == ({"OMP_NUM_THREADS": str(cores)} if cores < 64 else {})
