"""The dashboard under Textual's pilot, on a real session."""

import asyncio
import gc
import time
import weakref

from gpuwatch.engine.controls import Controls
from gpuwatch.render.palette import LIGHT
from gpuwatch.ui import garbage
from gpuwatch.ui.app import Dashboard
from tests.support.sessions import Running, eventually, step


class User:
    def __init__(self, pilot):
        self.pilot = pilot
        self.press = pilot.press

    @property
    def text(self):
        strips = self.pilot.app.screen._compositor.render_strips()
        return "\n".join(strip.text for strip in strips)

    async def see(self, *texts):
        deadline = time.monotonic() + 90
        while not all(text in self.text for text in texts):
            assert time.monotonic() < deadline, f"{texts} never showed:\n{self.text}"
            await asyncio.sleep(0.05)


def drive(script, workload=None, size=(120, 40), **options):
    async def main(session):
        async with Dashboard(session).run_test(size=size, notifications=True) as pilot:
            await script(User(pilot))

    with Running(workload or step("nap"), **options) as run:
        asyncio.run(main(run.session))


def test_a_bad_count_is_explained_and_a_good_one_is_set():
    async def script(user):
        await user.press("w", "q", "enter")
        await user.see("'q' is not a worker count")
        await user.press("1", "2", "enter")
        await user.see("12 workers", "12 running", "↓ 2 more")
        await user.press("end")
        await user.see("↑ 2 more", "12  running")

    drive(script)


def test_help_defines_the_figures_and_pause_says_how_to_go_on():
    async def script(user):
        await user.press("?")
        await user.see("Keys", "Add a worker")
        await user.press("end")
        await user.see("quota")
        await user.press("escape", "space")
        await user.see("1 paused", "Press space to go on.")

    drive(script, size=(80, 24))


def test_the_log_follows_its_end_until_it_is_scrolled_back():
    async def script(user):
        await user.press("5")
        await user.see("[bold]chatter")
        await user.press("pageup")
        await user.see(" more ─╯")

    drive(script, step("prints_without_end"))


def test_keys_ask_for_a_background_job_a_trace_and_a_layer_profile(monkeypatch):
    asked = []
    for name in ("toggle_background", "trace", "profile_layers"):
        monkeypatch.setattr(Controls, name, lambda _, *given, n=name: asked.append((n, *given)))

    async def script(user):
        await user.see("2 running")
        await user.press("b", "down", "t", "l")
        await user.see("─ Layers ")
        eventually(lambda: len(asked) == 3)

    drive(script, workers=2)
    assert asked == [("toggle_background",), ("trace", 2), ("profile_layers",)]


def test_old_garbage_is_collected_without_waiting_for_python(monkeypatch):
    monkeypatch.setattr(garbage, "_FULL_COLLECTION_S", 0.1)

    async def script(user):
        deadline, cycles = time.monotonic() + 90, []
        # One made before the dashboard has loaded is spared for good, so keep making them.
        while all(cycle() for cycle in cycles):
            assert time.monotonic() < deadline
            cycle = User(user.pilot)
            cycle.itself = cycle
            cycles.append(weakref.ref(cycle))
            del cycle
            await asyncio.sleep(0.05)

    gc.disable()
    try:
        drive(script)
    finally:
        gc.enable()


def test_panels_keep_up_when_the_loop_is_late():
    async def script(user):
        for _ in range(100):
            time.sleep(0.02)
            await asyncio.sleep(0)
        await user.press("+", "+")
        await user.see("3 running")

    drive(script)


def test_a_sweep_shows_its_progress_and_the_answer_so_far():
    async def script(user):
        await user.press("s")
        await user.see("sweep: ", "s stop", "Best: ", "Still scaling")
        await user.press("s")
        await user.see("s sweep")

    drive(script)


def test_every_tab_holds_at_any_size_and_in_the_light_theme():
    async def script(user):
        await user.see("● thread")
        for size in [(40, 10), (10, 3), (69, 19), (200, 60)]:
            await user.pilot.resize_terminal(*size)
            for tab, title in (("2", "Points"), ("345", "Log"), ("1", "Workers")):
                await user.press(*tab)
                await user.see(*[f"─ {title} "] * (size[0] >= 40))
        await user.press("d")
        await user.pilot.pause()
        assert user.pilot.app.screen.get_style_at(5, 20).bgcolor.name == LIGHT.background

    drive(script)
