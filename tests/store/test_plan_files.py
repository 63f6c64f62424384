import json
import re
from pathlib import Path

import pytest

from gpuwatch.errors import UsageError
from gpuwatch.records.plans import load_plan
from gpuwatch.store.plan_files import write_plan_files
from tests.support.profiles import SMALL, small_plan

PROFILE, PLAN, DOT = Path("profile.csv"), Path("plan.json"), Path("plan.dot")


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def test_a_plan_loads_back_equal_and_may_replace_an_earlier_one():
    for saved in (small_plan(), small_plan(SMALL.replace("head", "tête 头"), gpus=3, batch=3)):
        write_plan_files(saved, PROFILE, PLAN, DOT)

        assert load_plan(PLAN) == saved
    assert "tête 头" in DOT.read_text(encoding="utf-8")
    assert set(contents()) == {"profile.csv", "plan.json", "plan.dot"}


def test_a_link_is_written_through_and_permissions_are_kept():
    PLAN.touch(mode=0o600)
    Path("link").symlink_to(PLAN)
    write_plan_files(small_plan(), PROFILE, Path("link"), None)

    assert load_plan(PLAN) == small_plan()
    assert PLAN.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("plan", "dot", "message"),
    [
        ("profile.csv", "new.dot", "-o: profile.csv is the profile itself"),
        ("new.json", "link", "--dot: link is the profile itself"),
        ("result.json", "new.dot", "-o: result.json exists"),
        ("plan.json", "mine.dot", "--dot: mine.dot exists"),
        ("new", "./new", "both name new"),
        (".", "new.dot", "is a folder"),
        ("plan.json", "nowhere/new.dot", "--dot: cannot write nowhere/new.dot"),
    ],
)
def test_a_refusal_changes_no_file(plan, dot, message):
    write_plan_files(small_plan(gpus=2), PROFILE, PLAN, None)
    Path("link").symlink_to(PROFILE)
    Path("result.json").write_text('{"format": 1, "series": []}')
    Path("mine.dot").write_text("digraph plan { a -> b }")
    before = contents()

    with pytest.raises(UsageError, match=message):
        write_plan_files(small_plan(), PROFILE, Path(plan), Path(dot))
    assert contents() == before


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format"], 2, "has format 2"),
        (["gpus"], True, "gpus is true"),
        (["gpus"], 2, "plan.layers[0].gpus is 4"),
        (["global_batch"], 2.5, "global_batch is 2.5"),
        (["seq_len"], "128", 'seq_len is "128"'),
        (["plan"], [], "plan is not a JSON object"),
        (["plan", "layers"], [], "plan.layers is []"),
        (["plan", "iteration_ms"], float("nan"), "plan.iteration_ms is NaN"),
        (["plan", "gpu_ms"], 10**400, "plan.gpu_ms is 1000"),
        (["plan", "layers", 1], {}, "plan.layers[1].layer is missing"),
        (["plan", "layers", 1, "gpus"], 3, "must be a power of two"),
        (["plan", "layers", 1, "ms"], -1, "plan.layers[1].ms is -1"),
        (["plan", "layers", 1, "layer"], "head", "the same name"),
        (["data_parallel", "layers", 1, "layer"], "other", "do not list the same layers"),
    ],
)
def test_a_plan_edited_to_nonsense_is_refused(place, value, message):
    inner = plain = json.loads(small_plan().to_json())
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    PLAN.write_text(json.dumps(plain))

    with pytest.raises(UsageError, match=re.escape(message)):
        load_plan(PLAN)


@pytest.mark.parametrize(
    "content",
    [None, b"", b'{"format": 1, "gp', b"\xff\xfe\x00", b"[" * 100_000, b"[]"],
    ids=range(6),
)
def test_a_missing_or_damaged_plan_says_how_to_make_one(content):
    if content is not None:
        PLAN.write_bytes(content)

    with pytest.raises(UsageError, match=r"plan\.json.* Save one with: gpuwatch plan"):
        load_plan(PLAN)
