"""Tells a sweep's series apart by what was typed, since most have not run yet."""

from __future__ import annotations

import os
from collections.abc import Sequence

from gpuwatch.analysis.secrets import Redactor
from gpuwatch.engine.request import Recipe
from gpuwatch.records.results import Series
from gpuwatch.render.names import series_names


def name_within_mode(recipes: Sequence[Recipe], index: int) -> str:
    """Empty where the mode says it all. It is recorded, so it holds no secret."""
    mode, redactor = recipes[index].mode, Redactor(os.environ)
    peers = [
        redactor.series(
            Series(
                series=number,
                params=dict(recipe.params),
                mode=mode,
                python=recipe.python,
                background=recipe.background.label if recipe.background else None,
            )
        )
        for number, recipe in enumerate(recipes, 1)
        if recipe.mode == mode
    ]
    name = series_names(peers)[index + 1]
    first_word, _, rest = name.partition(" ")
    return rest if first_word == mode else name


def unmeasured_series(number: int, recipe: Recipe, ran: Recipe, measured: Series) -> Series:
    """With the settings of `measured`, the series of `ran`, wherever the two recipes agree."""
    own_params = {key: text for key, text in recipe.params if (key, text) not in ran.params}
    return Series(
        series=number,
        workload=measured.workload,
        params={**(measured.params or {}), **own_params},
        mode=recipe.mode,
        python=measured.python if recipe.python == ran.python else recipe.python,
        share_weights=recipe.shares_weights,
        background=recipe.background.label if recipe.background else None,
    )
