import io
import re

import pandas as pd
import pytest

from gpuwatch.errors import UsageError
from tests.support.profiles import HEADER, SMALL, read

BODY = SMALL.removeprefix(HEADER)
SEMICOLONS = re.sub(r"(?<=\d)\.(?=\d)", ",", SMALL.replace(",", ";"))


def edited(change, **saving):
    return change(pd.read_csv(io.StringIO(SMALL))).to_csv(**{"index": False} | saving)


def in_seconds(frame):
    return frame.assign(mean_ms=frame.mean_ms / 1000).rename(columns={"mean_ms": "Mean (s)"})


RESAVED = {
    "Excel's UTF-8": SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
    "Unicode text": SMALL.replace(",", "\t").encode("utf-16"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("000000", ".000.000").replace(";4000", ";4.000"),
    "thousands commas": SMALL.replace("250000", '"250,000"').replace("4000", '"4,000"'),
    "exponents": SMALL.replace("8000000", "8.00E+06"),
    "units in cells": SMALL.replace("8000000", "8 MB").replace(",6.25,", ",6250 us,"),
    "a title and a total": f"My model,,\n,,\n{SMALL}Total,,,,,111,,,\n",
    "a row of units": f"{HEADER},,-,-,-,ms,ms,bytes,bytes\n{BODY}",
    "names as words": HEADER.replace("_", " ").title().replace("Batch", "Batch size") + BODY,
    "ops in capitals": SMALL.replace("forward", " Forward").replace("backward", "ｂａｃｋｗａｒｄ"),
    "a data frame": edited(lambda frame: frame, index=True, na_rep="NaN"),
    "reversed columns": edited(lambda frame: frame.iloc[:, ::-1]),
    "sorted by batch": edited(lambda frame: frame.sort_values("batch", kind="stable")),
    "seconds": edited(in_seconds),
    "a fault in an unused row": SMALL.replace("70,70", "#DIV/0!,70"),
}


def test_forward_and_backward_are_added_and_other_ops_are_not():
    notes = []
    profile = read(SMALL, notes)

    assert (profile.seq_len, profile.world_size, notes) == (128, 1, [])
    assert [tuple(vars(layer).values()) for layer in profile.layers] == [
        ("embedding", 1_000_000, 250_000, (1, 4), (4, 16), ()),
        ("block.0", 0, 500_000, (1, 4), (3, 9), ()),
        ("head", 8_000_000, 4000, (1, 4), (5, 6), (8,)),
    ]


@pytest.mark.parametrize("form", RESAVED)
def test_saved_again_it_is_the_same_profile(form):
    assert read(RESAVED[form]) == read(SMALL)


@pytest.mark.parametrize(
    "names", [("sum", "mean", "total"), ("0", "1.relu", "max pool"), ("=a", "-b", "@c")]
)
def test_layers_may_have_any_name(names):
    guarded = [re.sub(r"^(?=[-=@])", "'", name) for name in names]
    rows = "".join(f"{name},forward+backward,1,,,2,2,0,0\n" for name in guarded)

    assert tuple(layer.name for layer in read(HEADER + rows).layers) == names


GRID = HEADER + "".join(
    f"block,forward+backward,1,{length},{world},{length / world},,{800 // world},{length}\n"
    for length, world in ((128, 1), (128, 2), (256, 1), (256, 2), (512, 2))
)


def test_options_choose_among_lengths_and_world_sizes():
    (layer,) = read(GRID, seq_len=256, world_size=2).layers

    assert (layer.times_ms, layer.param_bytes, layer.output_bytes_per_sample) == ((128,), 400, 256)
    assert read(GRID, seq_len=512).world_size == 2


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "seq_len 128, 256, 512 and world_size 1, 2. Choose one with --seq-len and --world"),
        ({"seq_len": 128}, "world_size 1, 2 at seq_len 128. Choose one with --world-size."),
        ({"seq_len": 64}, "--seq-len 64 is not in profile.csv, which has seq_len 128, 256, 512"),
        ({"seq_len": 512, "world_size": 1}, "which has world_size 2 at seq_len 512"),
    ],
)
def test_a_missing_or_wrong_choice_is_not_guessed(choice, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read(GRID, **choice)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("workers,rate\n1,2\n2,3\n", "not a layer profile: it has no column layer, op, batch"),
        (SMALL.replace("0,forward,4", "0,froward,4"), "line 8: 'froward' .* mean 'forward'"),
        (SMALL.replace("block.0,backward,4", ",backward,4"), "line 10: .* Name the layer"),
        (SMALL.replace("0,forward,4,128", "0,forward,4,"), "line 8: '' under 'seq_len'"),
        (SMALL.replace("0,forward,4", "0,forward,0"), "line 8: '0' under 'batch'"),
        (SMALL.replace("6.25", "-6.25"), "line 4: '-6.25' under 'mean_ms' is negative"),
        (SMALL.replace("block.0", "head"), "lines 7 and 11 both give forward of layer 'head'"),
        (SMALL.replace("0,backward", "0,prefill"), "no backward rows for layer 'block.0'"),
        (SMALL.replace("3,3,0,", "3,3,7,"), "lines 7 and 8 .* different param_bytes: 0 and 7"),
        (SMALL.replace(",0,500000", ",,500000"), "line 7: layer 'block.0' has no param_bytes"),
        (SMALL[: SMALL.index(",4,8000000")], "line 15 has fewer cells .* cut short"),
        (HEADER + "a,decode,1,8,1,2,2,0,0\n", "has no forward, backward or forward"),
        (HEADER + "a,forward+backward,1,8,1,,,0,0\n", "no batch size at which layer 'a'"),
    ],
)
def test_a_doubtful_profile_is_refused_with_the_place(content, message):
    with pytest.raises(UsageError, match=message):
        read(content)


def test_a_layer_that_lacks_the_chosen_length_is_not_dropped():
    with pytest.raises(UsageError, match="rows for layer 'head' at seq_len 256 and world_size 1"):
        read(GRID + "head,forward+backward,1,128,1,2,2,0,0\n", seq_len=256, world_size=1)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (edited(lambda frame: frame.sort_values("layer")), "'block.0' runs before 'embedding'"),
        (SMALL.replace("embedding", "block.10"), "'block.10' runs before 'block.0'"),
        (SMALL + "head,forward,2,128,1,,,,\n", "'head' lacks a time at batch 2"),
        (SMALL + "sampler,decode,1,128,1,2,2,0,0\n", "such as 'sampler' on line 17"),
    ],
)
def test_what_may_surprise_is_noted(content, note):
    notes = []
    read(content, notes)

    assert [note in each for each in notes] == [True]
