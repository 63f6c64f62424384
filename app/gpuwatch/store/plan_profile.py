"""Reads a layer profile for the planner, as `layers` wrote it or a spreadsheet saved it again."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from gpuwatch.analysis.plan_costs import Profile, ProfiledLayer
from gpuwatch.errors import UsageError
from gpuwatch.records.plans import MAX_LAYERS
from gpuwatch.store.plan_rows import BOTH, ProfileRow, is_profile_row, profile_rows
from gpuwatch.store.tables import read_table

_NUMBERED = re.compile(r"(\D*)([0-9]{1,9})(?![0-9])")


def read_profile(
    path: Path, *, seq_len: int | None, world_size: int | None, on_note: Callable[[str], None]
) -> Profile:
    """The layers in the order of their rows. `seq_len` and `world_size` choose among several."""
    table = read_table(path, is_measurement=is_profile_row)
    source, rows = table.source, profile_rows(table)
    if not rows:
        raise UsageError(
            f"{source} has no forward, backward or {BOTH} rows. A plan is for training, so give "
            "a profile that has them."
        )
    chosen = _choose(source, rows, {"seq_len": seq_len, "world_size": world_size})
    by_layer: dict[str, list[ProfileRow]] = {row.layer: [] for row in rows}
    if len(by_layer) > MAX_LAYERS:
        raise UsageError(
            f"{source} has {len(by_layer):,} layers, over the limit of {MAX_LAYERS:,} for a plan. "
            "Join neighbouring layers into blocks."
        )
    for row in chosen:
        by_layer[row.layer].append(row)
    layers = tuple(_layer(source, name, own, _where(chosen[0])) for name, own in by_layer.items())
    for note in (*table.notes, *_holes(layers), *_doubts_about_order(list(by_layer))):
        on_note(note)
    return Profile(
        source=source, seq_len=chosen[0].seq_len, world_size=chosen[0].world_size, layers=layers
    )


def _choose(
    source: str, rows: Sequence[ProfileRow], wanted: dict[str, int | None]
) -> Sequence[ProfileRow]:
    def values(name: str) -> list[int]:
        return sorted({getattr(row, name) for row in rows} - {None})

    def option(name: str) -> str:
        return "--" + name.replace("_", "-")

    def has(name: str) -> str:
        return f"{name} {', '.join(map(str, values(name)))}"

    given = ""
    for name, value in wanted.items():
        # A profile that names no world size was taken on one GPU.
        if value is None or (name == "world_size" and value == 1 and not values(name)):
            continue
        if not values(name):
            raise UsageError(f"{source} gives no {name}. Leave out {option(name)}.")
        if value not in values(name):
            raise UsageError(
                f"{option(name)} {value} is not in {source}, which has {has(name)}{given}. "
                "Choose from those."
            )
        rows = [row for row in rows if getattr(row, name) == value]
        given = f" at {name} {value}"
    if several := [name for name in wanted if len(values(name)) > 1]:
        raise UsageError(
            f"{source} has {' and '.join(map(has, several))}{given}. Choose one with "
            f"{' and '.join(map(option, several))}."
        )
    return rows


def _where(row: ProfileRow) -> str:
    sizes = (("seq_len", row.seq_len), ("world_size", row.world_size))
    named = " and ".join(f"{name} {value}" for name, value in sizes if value)
    return f" at {named}" if named else ""


def _layer(source: str, name: str, rows: Sequence[ProfileRow], where: str) -> ProfiledLayer:
    cells: dict[tuple[str, int], ProfileRow] = {}
    for row in rows:
        if (first := cells.setdefault((row.op, row.batch), row)) is not row:
            raise UsageError(
                f"{source}, lines {first.line} and {row.line} both give {row.op} of layer "
                f"'{name}' at batch {row.batch}. Remove one, or give each layer its own name."
            )
    ops = {row.op for row in rows}
    if BOTH not in ops and (missing := [op for op in ("forward", "backward") if op not in ops]):
        raise UsageError(
            f"{source} has no {' or '.join(missing)} rows for layer '{name}'{where}, and a plan "
            "needs both for every layer. Add them, or remove the layer's rows."
        )

    def time_ms(batch: int) -> float | None:
        both, forward, backward = (
            cells[op, batch].mean_ms if (op, batch) in cells else None
            for op in (BOTH, "forward", "backward")
        )
        if both is not None or forward is None or backward is None:
            return both
        return forward + backward

    times = {batch: time_ms(batch) for batch in sorted({row.batch for row in rows})}
    timed = {batch: ms for batch, ms in times.items() if ms is not None}
    if not timed:
        raise UsageError(
            f"{source} has no batch size at which layer '{name}' has both its forward and its "
            f"backward time{where}, as when memory runs out. Profile smaller sizes."
        )
    return ProfiledLayer(
        name=name,
        param_bytes=round(_size(source, rows, "param_bytes")),
        output_bytes_per_sample=_size(source, rows, "output_bytes_per_sample"),
        batches=tuple(timed),
        times_ms=tuple(timed.values()),
        untimed=tuple(batch for batch in times if batch not in timed),
    )


def _size(source: str, rows: Sequence[ProfileRow], column: str) -> float:
    """A layer's one value in a column. A backward row may describe the gradient instead."""
    filled = [row for row in rows if getattr(row, column) is not None]
    filled = [row for row in filled if row.op != "backward"] or filled
    if not filled:
        raise UsageError(
            f"{source}, line {rows[0].line}: layer '{rows[0].layer}' has no {column}. Fill it "
            "in, with 0 if there are none."
        )
    value: float = getattr(filled[0], column)
    if other := next((row for row in filled if getattr(row, column) != value), None):
        raise UsageError(
            f"{source}, lines {filled[0].line} and {other.line} give layer '{other.layer}' "
            f"different {column}: {value:.15g} and {getattr(other, column):.15g}. Correct one."
        )
    return value


def _holes(layers: Sequence[ProfiledLayer]) -> list[str]:
    return [
        f"Layer '{layer.name}' lacks a time at batch {batch}. Such gaps are interpolated."
        for layer in layers
        for batch in layer.untimed
        if layer.covers(batch)
    ][:1]


def _doubts_about_order(names: Sequence[str]) -> list[str]:
    """Sorting the rows in a spreadsheet changes the model, and nothing else would show it."""
    pairs = [(names[0], "embedding")] if "embedding" in names[1:] else []
    pairs += [("head", names[-1])] if "head" in names[:-1] else []
    latest: dict[str, tuple[int, str]] = {}
    for name in names:
        if found := _NUMBERED.match(name):
            number, before = latest.get(found[1], (0, ""))
            pairs += [(before, name)] if int(found[2]) < number else []
            latest[found[1]] = (int(found[2]), name)
    return [
        f"Layers run in the order of their rows, so '{first}' runs before '{second}'. If the "
        "rows were sorted, put them back in the model's order."
        for first, second in pairs[:1]
    ]
