"""What is said about a plan, in the terminal and in its drawing."""

from __future__ import annotations

import shlex
from pathlib import Path

from gpuwatch.figures import duration, figure, percent
from gpuwatch.records.plans import Plan, SavedPlan
from gpuwatch.render.lines import Line, Span, clean


def gpus_text(count: int) -> str:
    return "1 GPU" if count == 1 else f"{count:,} GPUs"


def settings(saved: SavedPlan) -> str:
    parts = [gpus_text(saved.gpus), f"global batch {saved.global_batch:,}"]
    parts += [f"length {saved.seq_len:,}"] if saved.seq_len else []
    parts += [f"world size {saved.world_size}"] if (saved.world_size or 1) > 1 else []
    network = [f"{saved.bandwidth_gb_per_s:g} GB/s", f"{saved.latency_us:g} µs"]
    return " · ".join([*parts, f"limit {saved.limit:g}", *network])


def totals(plan: Plan) -> str:
    return f"{duration(plan.iteration_ms)} an iteration, {duration(plan.gpu_ms)} of GPU time"


def idle_pct(plan: Plan, gpus: int) -> float | None:
    if not plan.iteration_ms:
        return None
    return max(0.0, 100 * (1 - plan.gpu_ms / (gpus * plan.iteration_ms)))


def verdict(saved: SavedPlan) -> Line:
    plan, baseline = saved.plan, saved.data_parallel
    lead = Span("Predicted: ", "text bold")
    if plan.layers == baseline.layers:
        if baseline.widest == 1:
            return lead, Span("with one GPU in use there is nothing to choose.")
        return lead, Span("data parallelism is already the fastest plan within the limit.")
    if not baseline.iteration_ms:
        return lead, Span(f"the plan takes {totals(plan)}.")
    return (
        lead,
        Span("the plan takes "),
        Span(f"{figure(plan.iteration_ms / baseline.iteration_ms)}×", "accent bold"),
        Span(" the time of data parallelism, on "),
        Span(f"{figure(plan.gpu_ms / baseline.gpu_ms)}×", "accent bold"),
        Span(" the GPU time. It leaves "),
        Span(percent(idle_pct(plan, saved.gpus)), "accent bold"),
        Span(f" of the time of {gpus_text(saved.gpus)} free for other work."),
    )


def caveats(saved: SavedPlan) -> list[str]:
    """Where the answer is to a slightly different question from the one that was asked."""
    notes = []
    widest = saved.data_parallel.widest
    if widest < saved.gpus:
        notes.append(
            f"Both plans use at most {widest:,} of the {gpus_text(saved.gpus)}: a layer gets a "
            "power of two, and no more than the global batch."
        )
    if saved.global_batch % widest:
        notes.append(
            f"A batch of {saved.global_batch:,} does not divide evenly among {gpus_text(widest)}. "
            "Times are for the average share, so the GPUs with a sample more will take longer."
        )
    if (saved.world_size or 1) > 1:
        notes.append(
            f"These times are of {saved.world_size} tensor-parallel ranks, so each GPU of the "
            f"plan stands for a group of {saved.world_size}."
        )
    return notes


def measuring_command(saved: SavedPlan, path: Path) -> str | None:
    """How to run the saved plan, if its layers could be those that `burst` has."""
    ends = (saved.plan.layers[0].layer, saved.plan.layers[-1].layer)
    if ends != ("embedding", "head") or (saved.world_size or 1) > 1:
        return None
    return clean(f"gpuwatch sweep burst -m rank -w {saved.gpus} -p {shlex.quote(f'plan={path}')}")
