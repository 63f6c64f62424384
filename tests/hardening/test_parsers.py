"""What was written comes back, and anything else is a `UsageError`."""

import contextlib
import csv
import io
import json
import math
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from gpuwatch.analysis.table_answer import answer_from_table
from gpuwatch.engine.cluster_options import endpoint
from gpuwatch.engine.options import parse_counts, parse_duration_ms
from gpuwatch.engine.params import MAX_SERIES, alternatives, resolve
from gpuwatch.errors import UsageError
from gpuwatch.records.plans import load_plan
from gpuwatch.records.results import Result
from gpuwatch.records.workloads import Description, Parameter
from gpuwatch.render.plan_summary import plan_summary
from gpuwatch.render.summary import summary
from gpuwatch.store.scaling_table import read_scaling_table
from gpuwatch_workloads.support.sharding import read_sharding
from tests.support.profiles import SMALL, small_plan

seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
counts = st.integers(1, 1024)
ODD_CELLS = [
    "", "0", "-1", "1", "2.5", "1,5", "1,234", "1e29", "1e-29", "1e999", "nan", "n/a", "5ms", "5 %",
    "٣", '"', "#", "total", "forward", "head", "\x00", "\r", "\ufeff", "9" * 25, ";", "\t",
]  # fmt: skip
SCALING = "model,workers,throughput,p99_ms\n" + "".join(
    f"{model},{n},{10 * n**0.5:.1f},{3 * n}\n" for model in "ab" for n in (1, 2, 4, 8)
)


@st.composite
def damaged(draw, table):
    """With a few cells changed, a row repeated, or its end cut off."""
    rows = [line.split(",") for line in table.splitlines()]
    for _ in range(draw(st.integers(1, 3))):
        row = draw(st.sampled_from(rows))
        row[draw(st.integers(0, len(row) - 1))] = draw(st.sampled_from(ODD_CELLS))
    rows += draw(st.lists(st.sampled_from(rows), max_size=1))
    text = "\n".join(map(",".join, rows))
    return text[: len(text) - draw(st.sampled_from([0, 0, 0, 1, 7, 60]))].encode()


@seeded
@given(st.lists(st.tuples(counts, counts), min_size=1, max_size=5), st.sampled_from(["", " "]))
def test_counts_are_the_union_of_their_ranges(ranges, gap):
    text = ",".join(f"{gap}{a}" if a == b else f"{a}{gap}-{gap}{b}" for a, b in ranges)
    wanted = [n for n in range(1, 1025) if any(min(each) <= n <= max(each) for each in ranges)]
    assert list(parse_counts(text)) == wanted


@seeded
@given(st.floats(1e-6, 1e9), st.sampled_from(["", " "]), st.sampled_from([str.lower, str.upper]))
def test_a_duration_is_the_same_in_every_unit(ms, gap, case):
    for unit, in_a_ms in {"": 1, "s": 1e-3, "ms": 1, "us": 1e3, "µs": 1e3, "ns": 1e6}.items():
        assert parse_duration_ms(f"{ms * in_a_ms}{gap}{case(unit)}") == pytest.approx(ms)


@seeded
@given(
    st.lists(st.integers(-(10**30), 10**30), min_size=1, max_size=12, unique=True),
    st.lists(
        st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=12, unique=True
    ),
)
def test_alternatives_give_every_combination_exactly_or_are_too_many(seeds, rates):
    kinds = (Parameter(name="seed", kind="int"), Parameter(name="rate", kind="float"))
    description = Description("", "", parameters=kinds)
    raw = (("seed", ",".join(map(str, seeds))), *(("rate", repr(each)) for each in rates))
    if len(seeds) * len(rates) > MAX_SERIES:
        with pytest.raises(UsageError, match="the limit is 64"):
            alternatives(description, raw)
    else:
        found = [resolve(description, each) for each in alternatives(description, raw)]
        assert found == [{"seed": seed, "rate": rate} for seed in seeds for rate in rates]


@seeded
@given(
    st.sampled_from(["head", "head-1.example", "192.0.2.7", "[2001:db8::1]"]),
    st.integers(1, 65535),
    st.sampled_from(["", "ray://"]),
)
def test_an_address_gives_its_host_and_port(host, port, scheme):
    assert endpoint(f"{scheme}{host}:{port}") == (host.strip("[]"), port)


ADDRESS_PIECES = [
    "ray://",
    "http://",
    "head",
    "local",
    ":",
    ":6379",
    ":0",
    ":65536",
    *"[]/@?#. \n\0é",
]


@settings(seeded, max_examples=200)
@given(st.lists(st.sampled_from(ADDRESS_PIECES), max_size=5).map("".join))
@example("head..example:6379")
@example("x" * 64 + ":6379")
@example("he\nad:6379")
@example("user@head:6379")
@example("head :6379")
def test_an_address_that_is_taken_says_only_a_host_that_can_be_looked_up_and_a_port(text):
    """Nothing is connected to."""
    with contextlib.suppress(UsageError):
        host, port = endpoint(text)
        assert text.removeprefix("ray://").rstrip("/") in (f"{host}:{port}", f"[{host}]:{port}")
        assert host.encode("idna")
        assert host.isprintable()
        assert " " not in host


@seeded
@given(
    st.dictionaries(counts, st.integers(1, 10**8), min_size=2, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", "."), (" ", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(hundredths, marks, encoding, newline, flip):
    rows = [(n, f"{rate / 100:.2f}".replace(".", marks[1])) for n, rate in hundredths.items()]
    text = io.StringIO()
    csv.writer(text, delimiter=marks[0], lineterminator=newline).writerows(
        row[:: -1 if flip else 1] for row in [("workers", "throughput"), *rows]
    )
    Path("table.csv").write_bytes(text.getvalue().encode(encoding))

    (series,) = read_scaling_table(Path("table.csv"))

    found = {point.workers: point.items_per_s for point in series.points}
    assert found == {n: rate / 100 for n, rate in hundredths.items()}


@seeded
@given(damaged(SCALING) | damaged(SCALING) | st.binary(max_size=40))
def test_a_damaged_table_gives_an_answer_in_finite_numbers_or_a_usage_error(content):
    Path("table.csv").write_bytes(content)
    with contextlib.suppress(UsageError):
        series = [answer_from_table(each, 20) for each in read_scaling_table(Path("table.csv"))]
        json.dumps(Result(series=tuple(series)).to_dict(), allow_nan=False)
        assert summary(series, 20, 80, with_plot=True)
        assert all(point.workers >= 1 for each in series for point in each.points)


@seeded
@given(damaged(SMALL))
def test_a_damaged_profile_gives_a_plan_that_loads_again_or_a_usage_error(content):
    try:
        saved = small_plan(content)
    except UsageError:
        return
    Path("plan.json").write_text(saved.to_json())
    assert load_plan("plan.json") == saved
    assert plan_summary(saved, 80)


@seeded
@given(st.data(), st.sampled_from([None, True, -1, 0, 3, 0.5, 10**400, math.nan, "", "x", [], {}]))
def test_a_plan_file_with_any_value_changed_is_sound_or_a_usage_error(data, value):
    whole = part = json.loads(small_plan().to_json())
    while True:
        key = data.draw(st.sampled_from(list(part if isinstance(part, dict) else range(len(part)))))
        if not isinstance(part[key], dict | list) or not data.draw(st.integers(0, 5)):
            break
        part = part[key]
    part[key] = value
    Path("plan.json").write_text(json.dumps(whole))
    with contextlib.suppress(UsageError):
        saved = load_plan("plan.json")
        assert 1 <= saved.plan.widest <= saved.gpus
        assert saved.to_json()


RULE_NAMES = ['"*"', '"mlp.*"', "mlp.dense_h_to_4h", "mlp", '"["', '""', "a." * 40 + "a"]
RULE_STYLES = ['"colwise"', '"rowwise"', '"replicate"', "1", "[]", "{}", "1979-05-27", "[" * 900]


@seeded
@given(st.lists(st.tuples(st.sampled_from(RULE_NAMES), st.sampled_from(RULE_STYLES)), max_size=3))
def test_any_rules_file_is_read_or_named_in_a_usage_error(rules):
    Path("rules.toml").write_text("".join(f"{name} = {style}\n" for name, style in rules))
    try:
        outcome = read_sharding("rules.toml")
    except UsageError as error:
        outcome = str(error)
    assert not isinstance(outcome, str) or "rules.toml" in outcome
