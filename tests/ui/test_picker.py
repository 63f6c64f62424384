"""The workload picker at 80x24, on a real session."""

import asyncio
from pathlib import Path

from textual.events import Key

from gpuwatch.engine.catalog import registered
from gpuwatch.ui.app import Dashboard
from tests.support.sessions import Running, step
from tests.ui.test_dashboard import User

WIDE = f"""
import gpuwatch, time, typing
@gpuwatch.workload(unit="rows")
def wide(
    size: int,
    kind: typing.Literal["slow", "[/fast]"] = "slow",
    label: typing.Annotated[str, "any [bold]text"] = "",
    {", ".join(f"knob_{n}: float = 0.5" for n in range(20))},
    last: bool = False,
):
    "[/x] Has many knobs."
    return lambda: time.sleep(0.02)
"""


class Picker(User):
    async def click(self, text):
        await self.see(text)
        rows = self.text.splitlines()
        y = next(y for y, row in enumerate(rows) if text in row)
        await self.pilot.click(offset=(rows[y].index(text) + 1, y))

    async def see_it_close(self):
        while len(self.pilot.app.screen_stack) > 1:
            await asyncio.sleep(0.05)


def pick(script, workload=None, **options):
    """Gives the label and parameters that run in the end, and how many series there were."""

    async def main(session):
        async with Dashboard(session).run_test(size=(80, 24)) as pilot:
            await pilot.press("o")
            await script(Picker(pilot))

    Path("net.py").write_text(WIDE)
    with Running(workload or step("nap"), **options) as run:
        asyncio.run(main(run.session))
        recipe = run.session.recipe
        return recipe.target.label, recipe.params, len(run.session.workloads_run)


def test_a_built_in_workload_is_chosen_by_keyboard_and_mistakes_cost_nothing():
    async def script(user):
        await user.see(*registered(), "An Adam step", "Integer arithmetic", "● steps.py:nap")
        await user.press(*"pylop", "enter")
        await user.see("Did you mean 'pyloop'?")
        await user.press("up", "up", "enter")
        await user.see("100000", "Takes a whole number from 1; default")
        await user.press(*"[/x]")
        await user.see("iterations cannot be '[/x]'")
        await user.press("enter", "escape", "enter")
        await user.see("iterations cannot be '[/x]'")
        await user.press(*"5,9")
        await user.see("2 series")
        for _ in range(2):  # typed faster than it is answered
            user.pilot.app.post_message(Key("enter", None))
        await user.see_it_close()

    assert pick(script) == ("pyloop", (("iterations", "5,9"),), 2)


def test_ones_own_file_gets_a_form_that_scrolls_and_takes_the_mouse():
    async def script(user):
        await user.press(*"net.py", "enter")
        await user.see("Name a function: net.py:NAME")
        await user.press(*":wide", "enter")
        await user.see("[/x] Has many knobs. Counts rows.", "required", "any [bold]text")
        await user.click("Run")
        await user.see("size needs a value.")
        await user.press("3")
        await user.click("[/fast]")
        await user.press("up", *["shift+tab"] * 4)
        await user.see("last takes false or true")
        await user.press("space")
        await user.see("knob_19")
        await user.click("Run")
        await user.see_it_close()

    params = (("size", "3"), ("kind", "[/fast]"), ("last", "true"))
    assert pick(script) == ("net.py:wide", params, 2)


def test_the_form_starts_from_what_runs_and_keeps_a_repeated_parameter():
    async def script(user):
        await user.press("enter")
        await user.see("a,b | c", "0.25", "2 series")
        await user.press("down", "right", "right", "down", "down", "delete", "enter")
        await user.see_it_close()

    given = ["size=7", "label=a,b", "label=c", "knob-0=0.25"]
    params = (("size", "7"), ("kind", "slow"), ("label", "a,b"), ("label", "c"))
    assert pick(script, "net.py:wide", params=given) == ("net.py:wide", params, 2)


def test_a_draft_outlasts_closing_and_a_file_that_breaks_leaves_the_run_alone():
    async def script(user):
        await user.press(*"net.py:wide", "enter")
        await user.see("required")
        await user.press(*"4321", "escape", "escape", "o")
        await user.click("your own")
        await user.see("4321")
        Path("net.py").write_text("1 / 0")
        await user.press("enter")
        await user.see("ZeroDivisionError", "4321")
        await user.click("Defaults")
        await user.see("required")
        await user.click("Back")
        await user.see("Choose a workload")

    assert pick(script) == (step("nap"), (), 1)
