import pytest

from gpuwatch.sensors import cgroup

MIB = 1 << 20
V2 = {
    "proc/self/cgroup": "0::/pod/job",
    "proc/self/mountinfo": "30 20 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw",
}
V1 = {
    "proc/self/cgroup": "5:cpuset:/\n4:memory:/pod/job\n3:cpu,cpuacct:/pod/job\n0::/",
    "proc/self/mountinfo": (
        "30 20 0:25 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "31 20 0:26 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 20 0:27 / /cg/memory rw - cgroup cgroup rw,memory\n"
        "33 20 0:28 / /cg/unified rw - cgroup2 cgroup2 rw"
    ),
}


def test_without_cgroups_all_is_unknown(tmp_path):
    assert cgroup.cpu_quota_cores(tmp_path) is None
    assert cgroup.cpu_throttling(tmp_path) is None
    assert cgroup.memory_limit(tmp_path) is None
    assert cgroup.oom_kills(tmp_path) is None


@pytest.mark.parametrize(
    "files",
    [
        V2
        | {
            "cg/pod/job/cpu.max": "max 100000",
            "cg/pod/job/cpu.stat": "nr_periods 0\nnr_throttled 0",
            "cg/pod/job/memory.max": "max",
        },
        V1
        | {
            "cg/cpu,cpuacct/pod/job/cpu.cfs_quota_us": -1,
            "cg/cpu,cpuacct/pod/job/cpu.cfs_period_us": 100000,
            "cg/memory/pod/job/memory.limit_in_bytes": 9223372036854771712,
        },
    ],
    ids=["v2", "v1"],
)
def test_no_limit(tree, files):
    root = tree(files)
    assert cgroup.cpu_quota_cores(root) is None
    assert cgroup.cpu_throttling(root) is None
    assert cgroup.memory_limit(root) is None


def test_v2_an_ancestor_may_set_the_quota(tree):
    tree(V2 | {"cg/pod/job/cpu.max": "400000 100000", "cg/pod/cpu.max": "75000 50000"})
    tree({"cg/pod/job/cpu.stat": "nr_periods 1\nnr_throttled 0"})
    root = tree({"cg/pod/cpu.stat": "usage_usec 5\nnr_periods 90\nnr_throttled 30"})
    assert cgroup.cpu_quota_cores(root) == 1.5
    assert cgroup.cpu_throttling(root) == (90, 30)


def test_v1_quota(tree):
    job = "cg/cpu,cpuacct/pod/job"
    tree(V1 | {f"{job}/cpu.cfs_quota_us": 50000, f"{job}/cpu.cfs_period_us": 100000})
    root = tree({f"{job}/cpu.stat": "nr_periods 8\nnr_throttled 2"})
    assert cgroup.cpu_quota_cores(root) == 0.5
    assert cgroup.cpu_throttling(root) == (8, 2)


@pytest.mark.parametrize(
    ("path", "top"), [("/", "/"), ("/docker/ab", "/docker/ab"), ("/docker/ab", "/"), ("/../x", "/")]
)
def test_a_container_sees_its_own_group_at_the_top(tree, path, top):
    tree({"proc/self/mountinfo": rf"30 20 0:26 {top} /c\040g rw - cgroup2 cgroup2 rw"})
    root = tree({"proc/self/cgroup": f"0::{path}", "c g/cpu.max": "200000 100000"})
    assert cgroup.cpu_quota_cores(root) == 2


def test_v2_siblings_may_use_up_an_ancestors_memory(tree):
    stat = f"file {300 * MIB}\nshmem {200 * MIB}\nactive_file {40 * MIB}\ninactive_file {60 * MIB}"
    tree(V2 | {"cg/pod/job/memory.max": 1000 * MIB, "cg/pod/job/memory.current": 100 * MIB})
    tree({"cg/pod/memory.max": 2000 * MIB, "cg/pod/memory.current": 1900 * MIB})
    root = tree({"cg/pod/memory.stat": stat})
    assert cgroup.memory_limit(root) == cgroup.MemoryLimit(limit_mib=1000, free_mib=200)


def test_v1_page_cache_below_the_group_counts_as_free(tree):
    pod = "cg/memory/pod/memory"
    tree(V1 | {f"{pod}.limit_in_bytes": 512 * MIB, f"{pod}.usage_in_bytes": 500 * MIB})
    root = tree({f"{pod}.stat": f"inactive_file 0\ntotal_inactive_file {100 * MIB}"})
    assert cgroup.memory_limit(root) == cgroup.MemoryLimit(limit_mib=512, free_mib=112)


def test_headroom_is_unknown_without_the_usage(tree):
    root = tree(V2 | {"cg/pod/job/memory.max": 64 * MIB})
    assert cgroup.memory_limit(root) == cgroup.MemoryLimit(limit_mib=64, free_mib=None)


@pytest.mark.parametrize(
    ("files", "kills"),
    [
        (V2 | {"cg/pod/job/memory.events": "oom 5\noom_kill 0"}, 0),
        (V2 | {"cg/pod/memory.events": "oom 5\noom_kill 2"}, 2),
        (V1 | {"cg/memory/pod/job/memory.oom_control": "oom_kill_disable 0\noom_kill 3"}, 3),
        (V2, 40),
    ],
)
def test_oom_kills_come_from_the_nearest_counter(tree, files, kills):
    assert cgroup.oom_kills(tree(files | {"proc/vmstat": "pgfault 9\noom_kill 40"})) == kills
