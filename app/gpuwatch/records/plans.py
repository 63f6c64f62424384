"""A burst-parallel plan and its file. Hosts import this, so it needs the standard library alone."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpuwatch.errors import UsageError

FORMAT = 1
MAX_LAYERS = 10_000
_MAX_MB = 10  # about twice a plan of so many layers
_MAX_BYTES = _MAX_MB * 1_000_000
_LARGEST = 1e300


@dataclass(frozen=True, kw_only=True)
class PlannedLayer:
    layer: str
    gpus: int
    ms: float  # transfer, compute and sync
    amplification: float | None  # None for a layer that takes no time on one GPU
    param_bytes: int
    transfer_ms: float | None = None
    compute_ms: float | None = None
    sync_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    iteration_ms: float
    gpu_ms: float
    layers: tuple[PlannedLayer, ...]

    @property
    def widest(self) -> int:
        return max(layer.gpus for layer in self.layers)


@dataclass(frozen=True, kw_only=True)
class SavedPlan:
    gpus: int
    global_batch: int
    seq_len: int | None
    world_size: int | None = None  # of the profile's rows
    limit: float
    bandwidth_gb_per_s: float
    latency_us: float
    plan: Plan
    data_parallel: Plan

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2, allow_nan=False) + "\n"


def load_plan(path: str | os.PathLike[str]) -> SavedPlan:
    """The plan that `gpuwatch plan -o` saved. Anything else is a `UsageError`."""
    remedy = "Save one with: gpuwatch plan PROFILE.csv --gpus N --global-batch B -o FILE.json"
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the plan {path}: {error.strerror}. {remedy}") from None
    if len(content) > _MAX_BYTES:
        raise UsageError(f"{path} is over the limit of {_MAX_MB} MB for a plan. {remedy}")
    try:
        plain = json.loads(content)
    except (ValueError, RecursionError):
        raise UsageError(f"{path} is not a plan: it is not whole, valid JSON. {remedy}") from None
    try:
        version = _Fields(plain, "").count("format")
        saved = None if version > FORMAT else _saved_plan(_Fields(plain, ""))
    except ValueError as error:
        raise UsageError(f"{path} is not a usable plan: {error}. {remedy}") from None
    if saved is None:
        raise UsageError(
            f"{path} has format {version}, and this gpuwatch reads plans of format {FORMAT}. "
            "Upgrade gpuwatch, or make the plan again with this one."
        )
    return saved


class _Fields:
    """A JSON object whose complaints say where in the file it is."""

    def __init__(self, plain: Any, prefix: str) -> None:
        if not isinstance(plain, dict):
            raise ValueError(f"{prefix.rstrip('.') or 'its content'} is not a JSON object")
        self.plain: dict[str, Any] = plain
        self.prefix = prefix

    def get(self, name: str) -> Any:
        if name not in self.plain:
            raise ValueError(f"{self.prefix}{name} is missing")
        return self.plain[name]

    def wrong(self, name: str, expected: str) -> ValueError:
        found = json.dumps(self.plain[name])
        shown = found if len(found) <= 40 else found[:37] + "..."
        return ValueError(f"{self.prefix}{name} is {shown}, and must be {expected}")

    def number(self, name: str) -> float:
        value = self.get(name)
        if type(value) not in (int, float) or not 0 <= value < _LARGEST:
            raise self.wrong(name, "a number, 0 or more")
        return float(value)

    def count(self, name: str, least: int = 1) -> int:
        value = self.get(name)
        if type(value) not in (int, float) or not least <= value < _LARGEST or value % 1:
            raise self.wrong(name, f"a whole number, {least} or more")
        return int(value)

    def number_or_none(self, name: str) -> float | None:
        return None if self.plain.get(name) is None else self.number(name)

    def count_or_none(self, name: str) -> int | None:
        return None if self.plain.get(name) is None else self.count(name)


def _saved_plan(fields: _Fields) -> SavedPlan:
    plain_plans = [_Fields(fields.get(name), f"{name}.") for name in ("plan", "data_parallel")]
    gpus, global_batch = fields.count("gpus"), fields.count("global_batch")
    plan, data_parallel = (_plan(each, min(gpus, global_batch)) for each in plain_plans)
    names = [layer.layer for layer in plan.layers]
    if len(set(names)) < len(names):
        raise ValueError("two of its layers have the same name")
    if names != [layer.layer for layer in data_parallel.layers]:
        raise ValueError("plan and data_parallel do not list the same layers")
    return SavedPlan(
        gpus=gpus,
        global_batch=global_batch,
        seq_len=fields.count_or_none("seq_len"),
        world_size=fields.count_or_none("world_size"),
        limit=fields.number("limit"),
        bandwidth_gb_per_s=fields.number("bandwidth_gb_per_s"),
        latency_us=fields.number("latency_us"),
        plan=plan,
        data_parallel=data_parallel,
    )


def _plan(fields: _Fields, most_gpus: int) -> Plan:
    layers = fields.get("layers")
    if not isinstance(layers, list) or not layers:
        raise fields.wrong("layers", "a list of one layer or more")
    return Plan(
        iteration_ms=fields.number("iteration_ms"),
        gpu_ms=fields.number("gpu_ms"),
        layers=tuple(
            _layer(_Fields(each, f"{fields.prefix}layers[{index}]."), most_gpus)
            for index, each in enumerate(layers)
        ),
    )


def _layer(fields: _Fields, most_gpus: int) -> PlannedLayer:
    name, gpus = fields.get("layer"), fields.count("gpus")
    if not isinstance(name, str) or not name:
        raise fields.wrong("layer", "a name")
    if gpus > most_gpus or gpus.bit_count() != 1:
        raise fields.wrong("gpus", f"a power of two within gpus and global_batch ({most_gpus})")
    return PlannedLayer(
        layer=name,
        gpus=gpus,
        ms=fields.number("ms"),
        amplification=fields.number_or_none("amplification"),
        param_bytes=fields.count("param_bytes", least=0),
        transfer_ms=fields.number_or_none("transfer_ms"),
        compute_ms=fields.number_or_none("compute_ms"),
        sync_ms=fields.number_or_none("sync_ms"),
    )
