"""A plan as a Graphviz file: a box for each layer, in a frame for each stretch of equal width."""

from __future__ import annotations

from itertools import groupby, pairwise

from gpuwatch.figures import duration, figure
from gpuwatch.records.plans import SavedPlan
from gpuwatch.render.lines import clean
from gpuwatch.render.plan_words import gpus_text, settings, totals

DOT_START = "// A plan from gpuwatch."
_LONGEST_NAME = 200  # Graphviz cannot read very long strings
# In a label, a backslash starts an escape such as \N, and an ampersand an HTML entity.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\ufffe": " ", "\uffff": " "})


def plan_dot(saved: SavedPlan) -> str:
    layers = saved.plan.layers
    title = _label(
        "A prediction, not a measurement",
        settings(saved),
        f"Plan: {totals(saved.plan)}",
        f"Data parallel: {totals(saved.data_parallel)}",
    )
    lines = [
        f"{DOT_START} Draw it with: dot -Tsvg FILE -o plan.svg",
        "digraph plan {",
        f'  graph [label={title}, labelloc=t, fontname="Helvetica", ranksep=0.25];',
        '  node [shape=box, style="rounded,filled", fillcolor=white, fontname="Helvetica"];',
        '  edge [fontname="Helvetica", fontsize=11];',
    ]
    stretches = groupby(enumerate(layers), key=lambda entry: entry[1].gpus)
    for number, (gpus, members) in enumerate(stretches):
        depth = 0.08 + 0.42 * gpus.bit_length() / saved.data_parallel.widest.bit_length()
        lines += [
            f"  subgraph cluster_{number} {{",
            f"    graph [label={_label(gpus_text(gpus))}, labeljust=l, style=filled, "
            f'color="0.58 {depth:.2f} 1.0"];',
        ]
        for index, layer in members:
            name = clean(layer.layer)
            name = name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."
            costs = f"{duration(layer.ms)}, amplification {figure(layer.amplification)}"
            lines.append(f"    layer_{index} [label={_label(name, costs)}];")
        lines.append("  }")
    for index, (before, layer) in enumerate(pairwise(layers)):
        moved = f" [label={_label(f'  transfer {duration(layer.transfer_ms)}')}, style=bold]"
        lines.append(f"  layer_{index} -> layer_{index + 1}{moved * (layer.gpus != before.gpus)};")
    return "\n".join([*lines, "}", ""])


def _label(*rows: str) -> str:
    return '"' + "\\n".join(row.translate(_ESCAPES) for row in rows) + '"'
