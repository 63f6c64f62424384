"""The rank counts, rules files and plans that bloom, gpt2 and burst take. None needs torch."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.host.hooks import RANKS_ATTRIBUTE
from gpuwatch.host.signature import read_signature
from gpuwatch_workloads.bloom import bloom
from gpuwatch_workloads.burst import burst
from gpuwatch_workloads.gpt2 import gpt2
from gpuwatch_workloads.support.burst_job import read_job
from gpuwatch_workloads.support.sharding import read_sharding
from tests.ranks.plan_files import EMBEDDING_BYTES, TINY, write_plan


def why_not(workload, ranks, **params):
    defaults = {each.name: each.default for each in read_signature(workload)[1]}
    return getattr(workload, RANKS_ATTRIBUTE)(defaults | params, ranks)


def allowed(workload, **params):
    return [ranks for ranks in range(1, 13) if why_not(workload, ranks, **params) is None]


def rules(content):
    Path("rules.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "rules.toml"


def test_they_are_described_without_torch():
    script = """
import sys
sys.modules.update(torch=None, transformers=None)
from gpuwatch.host.loading import load_workload
for name in ("bloom", "gpt2", "burst"):
    described = load_workload(f"gpuwatch_workloads.{name}", name, is_file=False).description
    print(described.unit, all(each.help for each in described.parameters))
"""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.splitlines() == ["tokens True"] * 3


def test_bloom_allows_the_counts_that_divide_what_its_plan_splits():
    assert allowed(bloom, plan="auto", hidden_size=24, heads=4) == [1, 2, 3, 4, 6, 8, 12]
    assert allowed(bloom, plan="megatron", hidden_size=24, heads=4) == [1, 2, 4]
    only_the_mlp = rules('mlp.dense_h_to_4h = "colwise"\nmlp.dense_4h_to_h = "rowwise"')
    assert allowed(bloom, plan=only_the_mlp, hidden_size=5, heads=1) == [1, 2, 4, 5, 10]
    assert why_not(bloom, 3, plan="megatron") == "16 heads do not divide among 3 ranks"
    assert "1024 outputs of self_attention.dense do not" in why_not(bloom, 3, plan="auto")


def test_gpt2_must_divide_its_batch_only_for_strong_scaling():
    assert allowed(gpt2, batch=6) == [1, 2, 3, 6]
    assert allowed(gpt2, batch=6, scaling="weak") == list(range(1, 13))
    with pytest.raises(gpuwatch.UsageError, match="a batch of 8 does not divide among 3 ranks"):
        gpt2(gpuwatch.Worker(_world_size=3))


@pytest.mark.parametrize("workload", [bloom, gpt2])
def test_heads_must_divide_the_width(workload):
    with pytest.raises(gpuwatch.UsageError, match="100 does not divide among 16 heads"):
        why_not(workload, 1, hidden_size=100)


@pytest.mark.parametrize(
    "content",
    [
        '"*" = "rowwise"\n"*.query_key_value" = "colwise"\n"*h_to_4h" = "colwise"',
        '"*.query_key_value" = "colwise"\n"*h_to_4h" = "colwise"\n"*" = "rowwise"',
        '[mlp]\ndense_h_to_4h = "colwise"\ndense_4h_to_h = "rowwise"\n'
        '[self_attention]\nquery_key_value = "colwise"\ndense = "rowwise"',
        '\ufeff"*" = "colwise"\r\n"*.dense" = "rowwise"\r\nmlp.dense_4h_to_h = "rowwise"\r\n',
    ],
)
def test_ways_to_write_megatron(content):
    assert read_sharding(rules(content)) == read_sharding("megatron")


def test_a_layer_without_a_rule_stays_whole():
    styles = read_sharding(rules('"mlp.*" = "rowwise"')).styles
    assert list(styles.values()) == ["replicate", "replicate", "rowwise", "rowwise"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('"*" = "rowwise"\n"mlp.fc1" = "colwise"', "'mlp.fc1' matches nothing. The linear layers"),
        ('"input_layernorm" = "rowwise"', "'input_layernorm' matches nothing"),
        ('"mlp" = "rowwise"', "'mlp' matches nothing"),
        ('"mlp.*" = "rowise"', "'rowise', which is no style. Did you mean 'rowwise'?"),
        ('"mlp.*" = 2', "has 2, which is no style. The styles are: colwise,"),
        ('"mlp.*" = ["rowwise"]', "which is no style"),
        ("[mlp]", "which is no style"),
        ("# nothing yet", "There are none. Write one"),
        ("mlp.* = rowwise", "It is not TOML: "),
        ('"mlp.*" = "rowwise"'.encode("utf-16"), "It is not UTF-8"),
        ("a = " + "[\n" * 5000, "It is not TOML: "),
        ("a." * 5000 + 'a = "rowwise"', "Cannot use the rules in rules.toml"),
        ("#" * 100_000, "too large"),
        ('"mlp.*" = "colwise"', "mlp.dense_4h_to_h cannot be colwise"),
        ('"*_value" = "colwise"', "self_attention.dense gets only a slice of its input"),
        ('"*_h" = "rowwise"\n"mlp.dense_4*" = "replicate"', "give mlp.dense_4h_to_h different"),
        ('"mlp.dense_4h_to_h" = "rowwise"\nmlp.dense_4h_to_h = "replicate"', "there twice"),
    ],
    ids=lambda each: ascii(each[:30]),
)
def test_a_bad_rules_file_is_refused_even_for_one_worker(content, message):
    with pytest.raises(gpuwatch.UsageError, match=re.escape(message)):
        bloom(gpuwatch.Worker(), plan=rules(content))


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("megatorn", "neither a plan nor a rules file. Did you mean 'megatron'?"),
        ("auto,paired", "-p plan=auto -p plan=paired"),
        ("", "The plans are: auto, paired, megatron."),
        (".", "neither a plan nor a rules file"),
        ("x" * 300, "Cannot read"),
    ],
    ids=lambda each: each[:20],
)
def test_an_unknown_plan_is_refused(plan, message):
    with pytest.raises(gpuwatch.UsageError, match=re.escape(message)):
        why_not(bloom, 2, plan=plan)


def test_burst_runs_only_on_the_ranks_of_its_plan():
    plan = write_plan("plan.json", [1, 4, 2], gpus=4)
    assert allowed(burst, plan=str(plan), **TINY) == [4]
    with pytest.raises(gpuwatch.UsageError, match=r"for 4 ranks\. Use --mode rank -w 4"):
        burst(gpuwatch.Worker(), plan, **TINY)


def test_a_wider_layer_moves_only_the_samples_that_a_rank_gives_up():
    plan = write_plan("plan.json", [2, 4, 2], gpus=4, batch=8)
    job = read_job(plan, False, None, dtype="float32", **TINY)
    assert [list(job.rows(rank, 2)) for rank in range(4)] == [[0, 2, 4, 6], [1, 3, 5, 7], [], []]
    assert [list(job.rows(rank, 4)) for rank in range(4)] == [[0, 4], [1, 5], [2, 6], [3, 7]]


def change_layer(index, **fields):
    def edit(plan):
        for part in ("plan", "data_parallel"):
            plan[part]["layers"][index].update(fields)

    return edit


def keep_layers(count):
    def edit(plan):
        for part in ("plan", "data_parallel"):
            del plan[part]["layers"][count:]

    return edit


@pytest.mark.parametrize(
    ("edit", "params", "message"),
    [
        (change_layer(0, layer="conv1"), {}, "has 'conv1' where GPT-2 has 'embedding'"),
        (change_layer(2, layer="block.7"), {}, "has 'block.7' where GPT-2 has 'block.1'"),
        (keep_layers(3), {}, "has 'block.1' where GPT-2 has 'head'"),
        (keep_layers(2), {}, "has nothing where GPT-2 has 'head'"),
        (change_layer(2, param_bytes=7), {}, "its block.1 has 7 bytes"),
        (change_layer(3, param_bytes=7), {}, "its head has 7 bytes"),
        (dict, {"vocab_size": 51}, "another model"),
        (dict, {"vocab_size": 49}, "another model"),
        (dict, {"hidden_size": 64}, "another model"),
        (dict, {"dtype": "bfloat16"}, "another model"),
        (dict, {"seq_len": 9}, "a seq_len of 8, not 9"),
        (lambda plan: plan.update(seq_len=None), {}, "Add -p seq_len=N"),
        (lambda plan: plan.update(seq_len=1), {}, "nothing to predict"),
        (lambda plan: plan.update(world_size=2), {}, "Make the plan with --world-size 1"),
        (lambda plan: plan.pop("gpus"), {}, "not a usable plan"),
    ],
)
def test_burst_refuses_a_plan_that_is_not_for_its_model(edit, params, message):
    plan = write_plan("plan.json", [1, 2, 2, 1], edit=edit)
    with pytest.raises(gpuwatch.UsageError, match=re.escape(message)):
        why_not(burst, 2, plan=str(plan), **TINY | params)


def test_burst_takes_a_length_where_the_plan_has_none():
    plan = write_plan("plan.json", [1, 2, 1], edit=lambda plan: plan.update(seq_len=None))
    assert read_job(plan, False, 5, dtype="float32", **TINY).seq_len == 5


def test_burst_takes_a_plan_whose_profile_also_had_longer_sequences():
    longer = change_layer(0, param_bytes=EMBEDDING_BYTES + 1024 * 32 * 4)
    plan = write_plan("plan.json", [1, 2, 1], edit=longer)
    assert read_job(plan, False, None, dtype="float32", **TINY).sizes.positions == 2048


def test_the_manuals_rules_file_is_the_plan_that_it_says():
    manual = "".join(page.read_text() for page in Path(__file__).parents[2].glob("docs/*.md"))
    (example,) = re.findall(r"```toml\n([^`]*colwise[^`]*)```", manual)
    assert read_sharding(rules(example)) == read_sharding("paired")
