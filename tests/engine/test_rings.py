import math
import os

import pytest

from gpuwatch.engine.rings import RingReader
from gpuwatch.host import ring
from gpuwatch.host.ring import CAPACITY, COUNT, RingWriter
from gpuwatch.records.steps import UNKNOWN_NS

ORIGIN_NS = 1_000_000


@pytest.fixture
def ends():
    """The second ring of a file, as the first would hide a forgotten offset."""
    fd = ring.anonymous_file("ring")
    os.ftruncate(fd, 2 * ring.RING_BYTES)
    reader = RingReader(fd, ring.RING_BYTES, ORIGIN_NS)
    yield RingWriter(fd, ring.RING_BYTES), reader
    reader.close()
    os.close(fd)


def write(writer, count):
    """Step n runs from 100n to 100n + 60."""
    first = writer.header[COUNT]
    for ordinal in range(first, first + count):
        slot = ordinal % CAPACITY
        writer.starts[slot] = ORIGIN_NS + 100 * ordinal
        writer.ends[slot] = ORIGIN_NS + 100 * ordinal + 60
        writer.items[slot] = 2
    writer.header[COUNT] += count


def assert_true_to_their_ordinals(steps):
    assert (steps.start_ns == 100 * steps.ordinal).all()
    assert (steps.end_ns == steps.start_ns + 60).all()


def test_every_step_is_taken_once_over_several_laps(ends):
    writer, reader = ends
    ordinals = []
    for count in (3, CAPACITY - 1, 7000, CAPACITY - 1):
        write(writer, count)
        steps = reader.take()
        assert not steps.sampled
        assert_true_to_their_ordinals(steps)
        assert reader.take() is None
        ordinals += steps.ordinal.tolist()
    assert ordinals == list(range(writer.header[COUNT]))


@pytest.mark.parametrize("count", [CAPACITY, 3 * CAPACITY + 5])
def test_an_overflow_keeps_the_count_exact_and_marks_a_sample(ends, count):
    writer, reader = ends
    write(writer, count)
    steps = reader.take()
    assert (steps.count, steps.sampled, steps.total_items) == (count, True, 2 * count)
    assert_true_to_their_ordinals(steps)
    write(writer, 1)
    assert reader.take().ordinal.tolist() == [count]


@pytest.mark.parametrize("before", [0, CAPACITY - 1])
@pytest.mark.parametrize("late", ["starts", "ends"])
def test_a_step_counted_before_its_times_show_waits(ends, before, late):
    writer, reader = ends
    write(writer, before)
    reader.take()
    column, slot = getattr(writer, late), (before + 1) % CAPACITY
    stale = column[slot]
    write(writer, 3)
    fresh, column[slot] = column[slot], stale
    assert reader.take().ordinal.tolist() == [before]
    assert reader.take() is None
    column[slot] = fresh
    assert reader.take().ordinal.tolist() == [before + 1, before + 2]


@pytest.mark.parametrize("before", [0, CAPACITY + 2])
def test_a_step_in_flight_shows_its_start(ends, before):
    writer, reader = ends
    write(writer, before)
    reader.take()
    assert reader.next_start_ns is None
    writer.starts[before % CAPACITY] = ORIGIN_NS + 100 * before
    assert (reader.take(), reader.next_start_ns) == (None, 100 * before)


def test_warm_up_arrivals_device_time_and_phases(ends):
    writer, reader = ends
    write(writer, 2)
    writer.header[ring.WARM_NS] = ORIGIN_NS + 60
    writer.use(ring.ARRIVAL)[1] = ORIGIN_NS + 70
    writer.use(ring.LAUNCHED)[1] = ORIGIN_NS + 110
    writer.use(ring.DEVICE)[1] = 45
    writer.use(ring.FIRST_PHASE)[1] = 20
    reader.phases.append("forward")
    steps = reader.take()
    assert (steps.warm.tolist(), reader.warm_since_ns) == ([False, True], 60)
    assert steps.latency_ns.tolist() == [60, 90]
    assert {name: column.tolist() for name, column in steps.durations.items()} == {
        "queue_ns": [UNKNOWN_NS, 30],
        "device_wait_ns": [UNKNOWN_NS, 50],
        "device_ns": [UNKNOWN_NS, 45],
        "phase:forward": [0, 20],
    }


def test_an_impossible_number_of_items_counts_as_none(ends):
    writer, reader = ends
    write(writer, 4)
    writer.items[0], writer.items[1], writer.items[2] = math.nan, math.inf, -5
    assert reader.take().items.tolist() == [0, 0, 0, 2]
