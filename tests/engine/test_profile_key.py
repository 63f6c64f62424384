import asyncio

from gpuwatch.engine import controls
from tests.support.sessions import Running, step


def test_the_workers_stay_paused_for_as_long_as_the_profile_runs(monkeypatch):
    monkeypatch.setattr(controls, "profile_layers", lambda *_: asyncio.sleep(999))
    with Running(step("nap")) as run:
        run.until_states("running")
        for control in ("profile_layers", "toggle_sweep", "toggle_pause"):
            run.do(control)
        now = run.until(lambda now: now.problems_total == 2)
        assert (now.asked.paused, now.sweep) == (True, None)

        run.do("profile_layers")
        assert not run.until(lambda now: not now.asked.paused).asked.paused
