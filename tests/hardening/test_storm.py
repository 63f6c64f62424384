import os

import pytest

from gpuwatch.records.events import Asked, SessionEnded
from tests.hardening.storm import SESSION, Storm, own_counts, recorded_counts
from tests.support.sessions import recorded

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
