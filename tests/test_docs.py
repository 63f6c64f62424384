"""The manual's examples run, and its lists are the product's."""

import re
from dataclasses import fields
from pathlib import Path

import gpuwatch
from gpuwatch.store.csv_tables import SCALING_COLUMNS, SESSION_COLUMNS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), ROOT / "screenshots/README.md"]


def example(page):
    return re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_example_workloads_run():
    Path("serve.py").write_text(example("README.md"))
    Path("classify.py").write_text(example("docs/workloads.md"))

    for workload, items in (("serve.py:step", 1), ("classify.py:classify", 8)):
        result = gpuwatch.sweep(workload, workers=2, seconds=0.3, repeats=1)
        (point,) = result.series[0].points
        assert round(point.items_per_s / point.steps_per_s) == items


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
