"""Whose a PID is, in a /proc that the test builds."""

import os

import pytest

from gpuwatch.sensors.owners import Owner, owner_of

US = os.getpid()
HOST, LOADER, ORPHAN, STRANGER, ABSENT = range(2**22 + 1, 2**22 + 6)


@pytest.fixture
def root(tree):
    processes = {
        US: ("gpuwatch", 1, US),
        HOST: ("python", US, HOST),
        LOADER: ("pt) S 1 (x\x1b", HOST, HOST),
        ORPHAN: ("cc", 1, HOST),
        STRANGER: ("train", 1, STRANGER),
    }
    files = {
        f"proc/{pid}/stat": f"{pid} ({name}) S {parent} {pid} {session} 0"
        for pid, (name, parent, session) in processes.items()
    }
    return tree(files | {f"proc/{STRANGER}/cmdline": "train\0--token=secret"})


def hold_open(root, pid, path):
    (root / f"proc/{pid}/fd").mkdir()
    (root / f"proc/{pid}/fd/3").symlink_to(path)


def test_descendants_are_ours_even_once_their_parent_is_gone(root):
    assert [owner_of(pid, root) for pid in (HOST, LOADER, ORPHAN, STRANGER, ABSENT)] == [
        Owner("python", True),
        Owner("pt) S 1 (x", True),
        Owner("cc", True),
        Owner("train", False),
        Owner(None, None),
    ]


def test_an_outer_pid_is_not_taken_for_a_process_here_that_has_no_use_for_a_card(root):
    hold_open(root, US, "/dev/nvidiactl")
    hold_open(root, HOST, "/dev/nvidia0")
    hold_open(root, STRANGER, "/dev/null")
    assert (owner_of(HOST, root), owner_of(STRANGER, root)) == (Owner("python", True), Owner())


def test_a_process_that_proc_hides_is_another_users(root):
    assert owner_of(os.getppid(), root) == Owner(None, False)


@pytest.mark.parametrize("pid", [0, 2**32 - 1])
def test_an_impossible_pid_is_unknown(root, pid):
    assert owner_of(pid, root) == Owner()
