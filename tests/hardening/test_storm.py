import asyncio
import contextlib
import os

import psutil
import pytest

from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import read_request
from gpuwatch.records.events import Asked, SessionEnded
from tests.hardening.storm import SESSION, Storm, own_counts, recorded_counts
from tests.support.sessions import recorded, step

SEEDS = [int(each) for each in os.environ.get("STORM_SEEDS", "1").split(",")]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "with_ranks",
    [pytest.param(False, id="short"), pytest.param(True, id="ranks", marks=pytest.mark.slow)],
)
def test_a_storm_leaves_nothing_behind_and_loses_no_step(with_ranks, seed):
    with Storm(seed, with_ranks=with_ranks) as storm:
        storm.see("1 running")
        storm.emulating = False
        storm.settle()
        at_first = storm.holdings()

        storm.kill_a_host()
        storm.rage()
        if with_ranks:
            storm.settle("rank", 2)
            storm.kill_a_host()
            storm.rage()

        storm.settle()
        storm.until_it_holds_no_more_than(at_first)
        storm.family.update(storm.children())
        storm.type("q")
        assert storm.until_exit() == 0, storm.printed
        assert b"Traceback" not in storm.raw.rpartition(b"\x1b[?1049l")[2]
        assert storm.echoes
        storm.wait_for(lambda: not storm.survivors(), "the end of every host")

    assert recorded(SESSION, SessionEnded)
    assert len({each.mode for each in recorded(SESSION, Asked)}) > 1
    assert len({each.workers for each in recorded(SESSION, Asked)}) > 2
    assert storm.killed
    own, seen = own_counts(), recorded_counts()
    assert own.total() > 100
    for place in own | seen:
        in_flight = place[0] in storm.killed
        assert 0 <= own[place] - seen[place] <= in_flight, (place, own[place], seen[place])


def test_a_host_that_is_closed_before_it_has_died_leaves_no_zombie():
    """As when a busy machine is slow to end the hosts of a series."""
    (recipe,) = read_request(step("nap")).recipes

    async def close_one(reaper):
        host = HostProcess(recipe, ["cpu"], [], reaper, lambda *_: None)
        host.close()
        async with asyncio.timeout(30):
            while psutil.pid_exists(host.pid):
                await asyncio.sleep(0.05)

    with contextlib.closing(Reaper()) as reaper:
        asyncio.run(close_one(reaper))
