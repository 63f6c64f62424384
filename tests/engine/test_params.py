import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.engine.params import alternatives, resolve, split_assignments
from gpuwatch.errors import UsageError
from gpuwatch.records.workloads import Description, Parameter

PARAMETERS = (
    Parameter("batch", "int", 8, minimum=1),
    Parameter("top_p", "float", 0.5),
    Parameter("fast", "bool", False),
    Parameter("prompt", "str", "hi"),
    Parameter("file", "path", "x"),
    Parameter("dtype", "choice", "a", choices=("a", "A", "bfloat16", "x,y", 4)),
    Parameter("seed", "int", None, optional=True),
)
DESCRIPTION = Description("", "steps", PARAMETERS)
repeatable = settings(derandomize=True, deadline=None, database=None)


def resolved(*texts, description=DESCRIPTION):
    chosen = alternatives(description, split_assignments(texts))
    return [resolve(description, each) for each in chosen]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["batch=1, 8", "batch=8", "batch=1e3"], [1, 8, 1000]),
        (["top-p=0,0.25,1"], [0.0, 0.25, 1.0]),
        (["fast=Yes,off,1"], [True, False]),
        (["prompt=a, b=c ", "prompt=none", "prompt="], ["a, b=c ", "none", ""]),
        (["file=a,b.pt"], ["a,b.pt"]),
        (["dtype=A,a,BFloat16,4", "dtype=x,y"], ["A", "a", "bfloat16", 4, "x,y"]),
        (["seed=None,12345678901234567891"], [None, 12345678901234567891]),
    ],
)
def test_alternatives_of_one_parameter(texts, values):
    name = texts[0].partition("=")[0].replace("-", "_")
    assert repr([each[name] for each in resolved(*texts)]) == repr(values)


def test_alternatives_multiply_and_the_rest_keep_their_defaults():
    found = [(p["batch"], p["fast"], p["top_p"]) for p in resolved("batch=1,2", "fast=no,yes")]
    assert found == [(1, False, 0.5), (1, True, 0.5), (2, False, 0.5), (2, True, 0.5)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("batch", "not KEY=VALUE"),
        ("=1", "not KEY=VALUE"),
        ("bacth=1", "Did you mean 'batch'"),
        ("zzz=1", "The parameters are: batch, top_p"),
        ("batch=1.5", "a whole number"),
        ("batch=none", "a whole number"),
        ("batch=0", "1 or more"),
        ("batch=1,024", "a comma separates alternatives"),
        ("top_p=0,05", "a comma separates alternatives"),
        ("top_p=nan", "Give a number"),
        ("fast=maybe", "true or false"),
        ("dtype=bflaot16", "Did you mean 'bfloat16'"),
        ("batch=" + ",".join(map(str, range(1, 66))), "65 series"),
    ],
)
def test_refusals_give_the_remedy(text, message):
    with pytest.raises(UsageError, match=message):
        resolved(text)


def test_a_missing_value_and_a_workload_with_no_parameters():
    with pytest.raises(UsageError, match="add -p size=VALUE"):
        resolved(description=Description("", "", (Parameter("size", "int", required=True),)))
    with pytest.raises(UsageError, match="has no parameters"):
        resolved("size=1", description=Description("", ""))


@repeatable
@given(st.text())
def test_a_str_is_never_split_or_changed(text):
    assert [each["prompt"] for each in resolved(f"prompt={text},{text}")] == [f"{text},{text}"]


@repeatable
@given(st.text() | st.text("019,.-e_ ٣\x1cinfa", max_size=6))
def test_any_text_gives_a_value_of_the_right_type_or_a_usage_error(text):
    for name, kind in [("batch", int), ("top_p", float), ("fast", bool), ("dtype", str | int)]:
        with contextlib.suppress(UsageError):
            assert all(isinstance(each[name], kind) for each in resolved(f"{name}={text}"))
