"""Has hosts time a model's layers, one group of ranks after another, and gathers the cells."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any

from gpuwatch.engine.calls import CallError, call_in_hosts
from gpuwatch.engine.describe import describe
from gpuwatch.engine.params import alternatives, resolve
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe
from gpuwatch.errors import UsageError
from gpuwatch.figures import counted, memory
from gpuwatch.records.layers import OPS, Cell, Grid, Layer, LayerProfile, Size
from gpuwatch.records.workloads import as_text
from gpuwatch.sensors.machine import free_ram_mib

DEFAULT_GRID = Grid()
_DEFAULT_BATCHES = (1, 2, 4)
_WITH_LAYERS = {f"gpuwatch_workloads.{name}" for name in ("gemma", "gpt2", "bloom", "hf")}
_HOST_MIB = 450  # with torch and transformers, before any weight
_IN_HOSTS = "gpuwatch_workloads.layers.profiling:profile"


async def profile_layers(
    recipe: Recipe,
    reaper: Reaper,
    on_change: Callable[[LayerProfile], None],
    grid: Grid = DEFAULT_GRID,
) -> LayerProfile:
    """However it ends, the last profile given to `on_change` has an empty `doing`."""
    if recipe.target.is_file or recipe.target.source not in _WITH_LAYERS:
        raise UsageError(
            f"{recipe.target.label} has no layers to time. Use gemma, gpt2, bloom, or hf with "
            "-p model=NAME_OR_FOLDER."
        )
    gathered = _Gathered(LayerProfile(recipe.target.label), on_change)
    try:
        gathered.change(doing="loading the model")
        description = await describe(recipe, reaper)
        chosen = [resolve(description, each) for each in alternatives(description, recipe.params)]
        grid = _filled_in(grid, chosen)
        for name, first in chosen[0].items():
            if name not in ("batch", "seq_len") and any(each[name] != first for each in chosen):
                gathered.note(f"Of the alternatives, only {name}={as_text(first)} is timed.")
        for world_size in grid.world_sizes:
            await _profile_on(world_size, recipe, reaper, chosen[0], grid, gathered)
        gathered.change(done=gathered.profile.total, doing="")
    except UsageError as error:
        gathered.change(error=str(error))
        raise
    finally:
        gathered.change(doing="")
    return gathered.profile


def _filled_in(grid: Grid, chosen: list[dict[str, Any]]) -> Grid:
    def values(name: str, *others: int) -> tuple[int, ...]:
        return tuple(sorted({*others, *(each[name] for each in chosen if name in each)}))

    batches = values("batch")
    if len(batches) < 2:
        batches = values("batch", *_DEFAULT_BATCHES)
    return replace(
        grid, batches=grid.batches or batches, seq_lens=grid.seq_lens or values("seq_len")
    )


async def _profile_on(
    world_size: int,
    recipe: Recipe,
    reaper: Reaper,
    params: dict[str, Any],
    grid: Grid,
    gathered: _Gathered,
) -> None:
    gathered.begin(world_size, grid)
    ranks = world_size if world_size > 1 else None
    given_up: list[dict[str, Any]] = []
    arguments = {
        "module": recipe.target.source,
        "params": params,
        "grid": asdict(grid),
        "given_up": given_up,
    }
    while True:
        gathered.trying = None
        try:
            _require_ram(world_size)
            await call_in_hosts(recipe, reaper, _IN_HOSTS, arguments, gathered.take, ranks=ranks)
            return
        except UsageError as error:
            if not ranks or grid.world_sizes == (ranks,):
                raise
            gathered.note(f"World size {ranks} is left out. {error}")
            return
        except CallError as error:
            # A host that is killed, or one rank that runs out, ends the group. New ones go on.
            if not gathered.trying or "memory" not in str(error).lower():
                gathered.change(error=f"On {counted(world_size, 'rank')}: {error}")
                return
            given_up.append(gathered.trying)
            gathered.mark(**gathered.trying, problem=str(error), out_of_memory=True)


def _require_ram(ranks: int) -> None:
    needed_mib, free_mib = ranks * _HOST_MIB, free_ram_mib()
    if ranks > 1 and free_mib is not None and needed_mib > free_mib:
        raise UsageError(
            f"{ranks} ranks need {memory(needed_mib)} of RAM to start, and {memory(free_mib)} is "
            "free. Give a smaller --world-size."
        )


class _Gathered:
    """Turns what the hosts yield into profiles."""

    def __init__(self, profile: LayerProfile, on_change: Callable[[LayerProfile], None]) -> None:
        self.profile = profile
        self.trying: dict[str, Any] | None = None  # the cells that are being run for the first time
        self._on_change = on_change
        self._cells: dict[tuple[Size, str, str], Cell] = {}
        self._times_ms: dict[tuple[Size, str, str], list[float]] = {}
        self._visits_before = self._visits_each = 0

    def change(self, **fields: Any) -> None:
        self.profile = replace(self.profile, **fields)
        self._on_change(self.profile)

    def begin(self, world_size: int, grid: Grid) -> None:
        self._visits_each = len(grid.batches) * len(grid.seq_lens) * grid.repeats
        self._visits_before = self._visits_each * grid.world_sizes.index(world_size)
        self.change(
            done=self._visits_before,
            total=self._visits_each * len(grid.world_sizes),
            doing=f"starting {world_size} ranks" if world_size > 1 else "loading the model",
        )

    def take(self, message: dict[str, Any]) -> None:
        match message.pop("kind"):
            case "model":
                layers = tuple(Layer(**each) for each in message["layers"])
                self.change(layers=layers, setting=self.profile.setting or message["setting"])
            case "doing":
                done = self._visits_before + int(message["share"] * self._visits_each)
                self.change(doing=message["text"], done=max(done, self.profile.done))
            case "trying":
                self.trying = message["cells"]
            case "note":
                self.note(message["text"])
            case "marked":
                self.mark(**message)
            case "timed":
                self._add(Size(**message["size"]), message["times"])

    def note(self, text: str) -> None:
        self.change(notes=tuple(dict.fromkeys((*self.profile.notes, text))))

    def mark(self, layer: str, size: dict[str, int], ops: Iterable[str], **problem: Any) -> None:
        for op in ops:
            self._cells.setdefault(
                (Size(**size), layer, op), Cell(layer, op, Size(**size), **problem)
            )
        self._publish()

    def _add(self, size: Size, times: Iterable[tuple[str, str, float, int]]) -> None:
        for layer, op, time_ms, output_bytes in times:
            kept = self._times_ms.setdefault((size, layer, op), [])
            kept.append(time_ms)
            self._cells[size, layer, op] = Cell(
                layer, op, size, statistics.fmean(kept), statistics.median(kept), len(kept),
                output_bytes,
            )  # fmt: skip
        self._publish()

    def _publish(self) -> None:
        cells = sorted(self._cells.values(), key=lambda cell: (cell.size, OPS.index(cell.op)))
        self.change(cells=tuple(cells))
