"""From what hosts yield to the profile, its table and its CSV."""

import asyncio
import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from gpuwatch.engine import layers as engine
from gpuwatch.engine.calls import CallError
from gpuwatch.engine.request import read_request
from gpuwatch.errors import UsageError
from gpuwatch.records.layers import OPS, WHOLE, Cell, Grid, Layer, LayerProfile, Size
from gpuwatch.records.workloads import Description, Parameter
from gpuwatch.render.layer_table import layer_notes, layer_table
from gpuwatch.render.lines import plain, to_ascii, width_of
from gpuwatch.store.layer_csv import COLUMNS, LayerCsv
from tests.support.dashboard import read_csv

SMALL, LARGE = Size(1, 8, 1), Size(1, 8, 64)
LAYERS = (
    Layer("embedding", "embedding", 1 << 20),
    *(Layer(f"block.{index}", "block.0", 2 << 20) for index in range(4)),
    Layer("head", "head", 1 << 20),
)
PROFILE = LayerProfile(
    "gpt2",
    layers=LAYERS,
    cells=(
        *(
            Cell(layer, op, SMALL, time_ms, time_ms, 3, 512)
            for layer, time_ms in (("embedding", 1), ("block.0", 2), ("head", 11), (WHOLE, 25))
            for op in OPS
        ),
        Cell("embedding", "forward", LARGE, 7.0, 7.0, 3, 512),
        Cell("head", "forward", LARGE, problem="No [/room]\x1b[2J.", out_of_memory=True),
    ),
)


def test_a_profile_comes_back_equal_from_json():
    assert LayerProfile.from_json(json.loads(json.dumps(asdict(PROFILE)))) == PROFILE


def test_the_table_counts_every_block_and_shows_the_rest():
    rows = [" ".join(plain(row).rstrip("▇▅▃").split()) for row in layer_table(PROFILE, 100)[1]]

    assert rows[2] == "block.0 ×4 2.00 MiB 2.00 2.00 2.00 2.00 2.00 6.00 40%"
    assert rows[4:7] == [
        "all layers 20.0 20.0 20.0 20.0 20.0 60.0",
        "whole model 25.0 25.0 25.0 25.0 25.0 75.0",
        "the rest 5.00 5.00 5.00 5.00 5.00 15.0 20%",
    ]
    assert rows[-3:] == [
        "head 1.00 MiB n/a n/a OOM n/a n/a n/a n/a",
        "all layers n/a n/a n/a n/a n/a n/a",
        "head forward: No [/room].",
    ]
    assert "4 identical blocks (0, 1, …, 3)" in plain(layer_notes(PROFILE, 200)[1])
    assert "differ by over 15%" in plain(layer_notes(PROFILE, 200)[2])


@pytest.mark.parametrize("width", [76, 96, 116, 196])
def test_the_table_fits_with_bars_in_proportion(width):
    header, rows = layer_table(PROFILE, width)
    bars = [sum(map(plain(row).count, "▇▅▃")) for row in rows[1:4]]

    assert max(map(width_of, [header, *rows])) <= width
    assert "?" not in to_ascii("".join(map(plain, [header, *rows])))
    assert bars[2] >= 8
    assert bars[:2] == pytest.approx([bars[2] / 11, bars[2] * 8 / 11], abs=0.5)


def test_the_csv_lists_every_layer_in_order_with_unknowns_empty():
    assert LayerCsv(Path("p.csv")).close(PROFILE)
    rows = read_csv("p.csv")

    assert tuple(rows[0]) == COLUMNS
    assert [row["layer"] for row in rows[::10]] == [layer.name for layer in LAYERS]
    assert list(rows[44].values()) == [
        "block.3", "forward", "1", "8", "1", "2.0", "2.0", "2097152", "512",
    ]  # fmt: skip
    assert (rows[55]["op"], rows[55]["batch"], rows[55]["mean_ms"]) == ("forward", "64", "")


def test_a_file_is_replaced_only_if_it_is_a_profile_and_only_by_times():
    path, nothing = Path("p.csv"), replace(PROFILE, cells=PROFILE.cells[-1:])
    assert not LayerCsv(path).close(nothing)
    assert not path.exists()
    LayerCsv(path).close(PROFILE)
    first = path.read_bytes()
    for profile in (nothing, PROFILE):
        LayerCsv(path).close(profile)
        assert path.read_bytes() == first

    path.write_text(theirs := ",".join([*COLUMNS, "my notes"]))
    with pytest.raises(UsageError, match="is not a layer profile"):
        LayerCsv(path)
    assert path.read_text() == theirs


def profile_with(monkeypatch, hosts, grid, params=()):
    async def describe(*_):
        defaults = {"batch": 8, "seq_len": 64, "layers": 2}
        return Description("", "", tuple(Parameter(k, "int", v) for k, v in defaults.items()))

    async def call(recipe, reaper, function, arguments, on_value, ranks):
        for message in hosts(ranks, **arguments):
            on_value(message)

    monkeypatch.setattr(engine, "describe", describe)
    monkeypatch.setattr(engine, "call_in_hosts", call)
    (recipe,) = read_request("gpuwatch_workloads.gpt2:gpt2", params=params).recipes
    return asyncio.run(engine.profile_layers(recipe, None, lambda _: None, grid))


@pytest.mark.parametrize(
    ("params", "batches", "seq_lens", "notes"),
    [
        ([], (1, 2, 4, 8), (64,), ()),
        (["batch=3,5", "seq_len=9"], (3, 5), (9,), ()),
        (["layers=4,6"], (1, 2, 4, 8), (64,), ("Of the alternatives, only layers=4 is timed.",)),
    ],
)
def test_the_default_grid_follows_the_workload(monkeypatch, params, batches, seq_lens, notes):
    asked = []
    profile = profile_with(
        monkeypatch, lambda _, grid, **__: asked.append(grid) or (), Grid(), params
    )

    assert (asked[0]["batches"], asked[0]["seq_lens"], profile.notes) == (batches, seq_lens, notes)


def test_a_host_killed_for_memory_costs_one_cell_and_a_refused_size_only_itself(monkeypatch):
    def hosts(ranks, given_up, **_):
        if ranks:
            raise UsageError("There is 1 GPU.")
        if not given_up:
            cells = {"layer": "head", "size": asdict(LARGE), "ops": ["forward"]}
            yield {"kind": "trying", "cells": cells}
            raise CallError("Killed for lack of memory.")
        times = [("head", "forward", time_ms, 512) for time_ms in (1.0, 2.0, 6.0)]
        yield {"kind": "timed", "size": asdict(SMALL), "times": times}

    profile = profile_with(monkeypatch, hosts, Grid(world_sizes=(1, 2)))

    assert profile.cells == (
        Cell("head", "forward", SMALL, 3.0, 2.0, 3, 512),
        Cell("head", "forward", LARGE, problem="Killed for lack of memory.", out_of_memory=True),
    )
    assert profile.notes == ("World size 2 is left out. There is 1 GPU.",)
    assert (profile.done, profile.doing, profile.error) == (profile.total, "", None)


def test_any_other_failure_is_the_profile_s_error(monkeypatch):
    def hosts(*_, **__):
        raise CallError("The process crashed (SIGSEGV).")

    assert "crashed" in profile_with(monkeypatch, hosts, Grid()).error
