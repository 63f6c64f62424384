"""Every command that prints: into a closed pipe, from a read-only home, in an old locale."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.dashboard import GPUWATCH
from tests.support.profiles import SMALL
from tests.support.recordings import line_of, record_sweep, steady

SESSION = "séance.gpuwatch"
TINY = ("-p", "layers=1", "-p", "hidden_size=16", "-p", "heads=2", "--seq-len", "4")
QUICK = {
    "sweep": ("sweep", "née.py:step", "-w", "1", "--seconds", "0.2", "--repeats", "1"),
    "fit": ("fit", "table.csv"),
}
OTHERS = {
    "export": ("export", SESSION),
    "--help": ("--help",),
    "--version": ("--version",),
    "list": ("list",),
    "monitor": ("monitor",),
    "monitor --json": ("monitor", "--json"),
    "open": ("open",),
    "open SESSION": ("open", SESSION),
    "report": ("report", SESSION, "-o", "-"),
    "compare": ("compare", SESSION, SESSION),
    "plan": ("plan", "profile.csv", "--gpus", "4", "--global-batch", "4"),
    "plan --dot": ("plan", "profile.csv", "--gpus", "4", "--global-batch", "4", "--dot", "-"),
    "doctor": ("doctor",),
    "layers": ("layers", "gpt2", *TINY, "--batch", "1", "--repeats", "1"),
}
every_command = pytest.mark.parametrize(
    "arguments",
    [
        *(pytest.param(each, id=name) for name, each in QUICK.items()),
        *(pytest.param(each, id=name, marks=pytest.mark.slow) for name, each in OTHERS.items()),
    ],
)
WRITES_UTF_8 = ("export", "report", "--dot")  # formats with an encoding of their own


@pytest.fixture(autouse=True)
def _inputs():
    line = line_of(steady(1, 10), steady(2, 19), params={"prompt": "日本語 µ"})
    record_sweep(SESSION, line)
    Path("table.csv").write_text("model,workers,rps\n日本,1,5\n日本,2,9\né,1,4\né,2,7\n")
    Path("profile.csv").write_text(SMALL.replace("head", "tête日"))
    Path("née.py").write_text("import time\ndef step():\n    print('日本')\n    time.sleep(0.01)\n")


def run(arguments, launcher=(), **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*launcher, *GPUWATCH, *arguments], check=False, **pipes | options)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@every_command
def test_a_closed_pipe_ends_it_quietly(arguments, closed_pipe):
    done = run(arguments, stdout=closed_pipe)
    assert done.returncode == 141, done.stderr
    assert b"Traceback" not in done.stderr
    assert b"Broken" not in done.stderr


@pytest.mark.parametrize("arguments", [QUICK["sweep"], ("fit", "absent.csv")], ids=lambda a: a[0])
def test_a_closed_pipe_for_messages_is_not_taken_for_status_1(arguments, closed_pipe):
    assert run(arguments, stdout=closed_pipe, stderr=closed_pipe).returncode in (2, 141)


def test_a_full_disk_is_named():
    with Path("/dev/full").open("wb") as full:
        done = run(QUICK["fit"], stdout=full)
    assert done.returncode == 2
    assert done.stderr.startswith(b"gpuwatch: Cannot write the output: No space left")


@every_command
def test_a_read_only_home_and_an_ascii_locale_change_nothing(arguments):
    launcher = []
    if os.getuid() == 0:  # who may otherwise write anywhere
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv, to make root heed permissions")
        launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    home = Path("home").absolute()
    home.mkdir(mode=0o555)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "MPL", "HF_", "LC_"))}
    env |= {"HOME": str(home), "TMPDIR": str(Path.cwd()), "LC_ALL": "C", "PYTHONUTF8": "0"}

    done = run(arguments, launcher, env=env)

    assert done.returncode == 0, done.stderr + done.stdout
    assert not [*home.iterdir()]
    assert done.stdout.decode("utf-8" if {*arguments} & {*WRITES_UTF_8} else "ascii")
    if arguments == QUICK["sweep"]:
        assert b"recorded in the temporary folder" in done.stderr
        assert len([*Path().glob("2*.gpuwatch")]) == 1
    elif arguments[0] != "layers":  # which shows its progress there
        assert done.stderr == b""
