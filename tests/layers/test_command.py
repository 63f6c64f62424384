"""`gpuwatch layers`, as a user runs it."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from gpuwatch.records.layers import OPS
from tests.support.dashboard import GPUWATCH, read_csv, run_piped

TINY = ["-d", "cpu", "-p", "hidden_size=32", "-p", "heads=2"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["matmul"], "matmul has no layers"),
        (["gpt2", "--batch", "1,024"], "--batch cannot be '1,024'"),
        (["gpt2", "--world-size", ""], "--world-size cannot be ''"),
        (["gpt2", "-p", "layer=3"], "Did you mean 'layers'?"),
        (["gpt2", "--csv", "nowhere/p.csv"], "cannot write nowhere/p.csv"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(arguments, said):
    done = run_piped("layers", "--csv", "p.csv", *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert not Path("p.csv").exists()


@pytest.mark.slow
def test_an_interrupted_profile_is_kept_and_plan_reads_it():
    arguments = ["gpt2", *TINY, "--batch", "1,2", "--repeats", "1000", "--csv", "p.csv", "--ascii"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GPUWATCH, "layers", *arguments], **pipes) as process:
        assert any(line.startswith("[3/2000] batch 1") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        table, said = process.communicate()
    rows = read_csv("p.csv")

    assert process.returncode == 130
    assert "Interrupted" in said
    assert table.isascii()
    assert all(name in table for name in ("block.0 x2", "whole model", "the rest", "CSV: p.csv"))
    names = ["embedding", "block.0", "block.1", "head"]
    assert [(row["layer"], row["op"], row["batch"]) for row in rows] == [
        (name, op, batch) for name in names for op in OPS for batch in "12"
    ]
    assert all(float(row["mean_ms"]) > 0 for row in rows)
    forward = [row for row in rows if (row["op"], row["batch"]) == ("forward", "2")]
    block = 12 * 32**2 + 13 * 32
    values = [(4096 + 1024) * 32, block, block, 4096 * 32 + 2 * 32]
    assert [int(row["param_bytes"]) for row in forward] == [4 * each for each in values]
    widths = [int(row["output_bytes_per_sample"]) / (4 * 64) for row in forward]
    assert widths == [32, 32, 32, 4096]

    planned = run_piped("plan", "p.csv", "--gpus", "2", "--global-batch", "2", "--json")
    assert [each["layer"] for each in json.loads(planned.stdout)["plan"]["layers"]] == names


@pytest.mark.slow
@pytest.mark.parametrize("workload", ["gemma", "bloom"])
def test_it_runs_on_two_ranks(workload):
    sizes = ["--batch", "2", "--world-size", "1,2", "--repeats", "1"]
    done = run_piped("layers", workload, *TINY, *sizes, "--csv", "p.csv")
    rows = read_csv("p.csv")

    assert done.returncode == 0, done.stderr
    assert {row["world_size"] for row in rows} == {"1", "2"}
    assert all(float(row["mean_ms"]) > 0 for row in rows)


@pytest.mark.slow
def test_a_folder_with_a_config_alone_is_enough():
    config = {"model_type": "llama", "num_hidden_layers": 80, "vocab_size": 100}
    config |= {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(config))
    arguments = ["-p", "model=model", "--batch", "1", "--no-whole", "--csv", "p.csv"]
    done = run_piped("layers", "hf", "-d", "cpu", *arguments)

    assert "block.0 ×80" in done.stdout, done.stderr
    assert "whole model" not in done.stdout
    assert len(read_csv("p.csv")) == 82 * len(OPS)
