import os
import shlex
import subprocess

from gpuwatch.report.repeat import repeating_commands
from gpuwatch.store.overview import read_overview
from tests.support.recordings import line_of, record_sweep, steady


def commands(*series, typed=()):
    return repeating_commands(read_overview(record_sweep("s", *series, command=typed)))


def test_a_sweep_is_repeated_as_typed_but_into_new_files():
    typed = shlex.split("gpuwatch sweep gemma --session s --csv=c -p 'prompt=a b'")
    assert commands(line_of(steady(1, 9)), typed=typed) == ["gpuwatch sweep gemma -p 'prompt=a b'"]


def test_without_one_the_command_comes_from_the_settings():
    points = (steady(1, 9), steady(4, 9))
    special = {
        "params": {"batch": 8, "fast": True}, "device": "cuda:0,cuda:1", "load": "rate=5",
        "intra_op": 2, "share_weights": True, "start_method": "preload", "background": "gemma",
        "mode": "process", "python": "3.14.0t",
    }  # fmt: skip
    assert commands(
        line_of(*points),
        line_of(*points, number=2, mode="process"),
        line_of(points[0], number=3, **special),
    ) == [
        "gpuwatch sweep serve.py:reply -w 1,4 --device cpu -m thread,process",
        "gpuwatch sweep serve.py:reply -p batch=8 -p fast=true -w 1 --device cuda:0,cuda:1 "
        "--load rate=5 --intra-op 2 --start-method preload --background gemma --share-weights "
        "-m process  # and --python, with the path of Python 3.14.0t",
    ]


def test_a_shell_reads_any_argument_back_as_it_was():
    typed = ["gpuwatch", "sweep", "it's\n\\ $(x)\x1b\u202e", "caf\udce9.py:é", "`x`; y"]
    (line,) = commands(typed=typed)
    read = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True)
    assert line.isprintable()
    assert read.stdout.split(b"\0")[:-1] == [*map(os.fsencode, typed)]
