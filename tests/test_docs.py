"""The manual's examples run, and its lists are the product's."""

import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
import typer

import gpuwatch
from gpuwatch.cli.main import _app_for
from gpuwatch.store.csv_tables import SCALING_COLUMNS, SESSION_COLUMNS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "screenshots/README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("page", "at", "workload", "mode", "items"),
    [
        ("README.md", 0, "serve.py:step", "thread", 1),
        ("docs/workloads.md", 0, "classify.py:classify", "thread", 8),
        ("docs/workloads.md", 1, "train.py:train", "rank", 64),
    ],
)
def test_the_example_workloads_run(page, at, workload, mode, items):
    Path(workload.partition(":")[0]).write_text(blocks(page, "python")[at])

    result = gpuwatch.sweep(workload, workers=2, mode=mode, seconds=0.3, repeats=1)

    (point,) = result.series[0].points
    assert round(point.items_per_s / point.steps_per_s) == items


def test_every_example_command_has_real_options():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in re.split(r"\n| \| ", block.replace("\\\n", " "))
    ]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("gpuwatch ")]

    assert len(commands) > 30
    for _, name, *arguments in commands:
        command = typer.main.get_command(_app_for(name)).commands[name]
        known = {flag for option in command.params for flag in option.opts}
        assert {word for word in arguments if re.fullmatch(r"--?[a-z][\w-]*", word)} <= known


def test_every_column_and_field_is_in_the_formats_page():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/formats.md").read_text()))
    records = (gpuwatch.Result, gpuwatch.Series, gpuwatch.Usl, gpuwatch.Limit)
    names = {field.name for record in records for field in fields(record)}

    assert {*SESSION_COLUMNS, *SCALING_COLUMNS, *names} <= named


def test_every_link_leads_to_a_file():
    links = [
        page.parent / link
        for page in PAGES
        for link in re.findall(r"\]\(([^)#]+)", page.read_text())
    ]

    assert links
    assert [link for link in links if not link.exists()] == []
