from dataclasses import replace

from gpuwatch.analysis.table_answer import answer_from_table
from gpuwatch.records.results import Limit, Point
from gpuwatch.render.lines import plain
from gpuwatch.render.remarks import remarks
from gpuwatch.render.sentences import answer, comparison
from tests.support.events import series_of


def answered(*points, number=1, max_p99_ms=None, **settings):
    """Each point is its count, throughput, p99 and perhaps status."""
    names = ("workers", "items_per_s", "p99_ms", "status")
    made = tuple(Point(**dict(zip(names, point, strict=False))) for point in points)
    series = answer_from_table(series_of({}, number, points=made, **settings), max_p99_ms)
    return replace(series, limit=None)


def against_threads(*points, **settings):
    threads = answered((1, 100, 10), (2, 100, 20), load=settings.get("load"))
    return plain(comparison([threads, answered(*points, number=2, mode="process", **settings)]))


def test_the_best_count_comes_with_its_limit():
    limit = Limit(kind="gil", evidence="They wait 69%.", advice="Try processes.")
    series = replace(answered((1, 100), (2, 190), (4, 195)), limit=limit)
    assert plain(answer(series, None)) == (
        "Best: 2 threads, 190 tokens/s. Limited by the GIL: They wait 69%. Try processes."
    )


def test_a_latency_limit_met_unmet_and_unknown():
    def said(limit_ms, *points):
        return plain(answer(answered(*points, max_p99_ms=limit_ms), limit_ms))

    points = (1, 100, 12), (2, 190, 31)
    assert said(30, *points) == "Best with p99 within 30.0 ms: 1 thread, 100 tokens/s."
    assert said(5, *points) == (
        "No count has p99 within 5.00 ms. The nearest is 12.0 ms, with 1 thread."
    )
    assert "there are no latencies" in said(5, (1, 100))


def test_the_nearest_count_says_when_its_slowest_step_stands_in():
    points = tuple(
        Point(workers=n, items_per_s=100 * n, max_ms=20 * n, steps=9, phases_ms={"load": 5.0})
        for n in (1, 2)
    )
    series = replace(answer_from_table(series_of({}, 1, points=points), 5), limit=None)
    assert "The nearest is 20.0 ms, with 1 thread (by its slowest step" in plain(answer(series, 5))
    assert plain(remarks(series, 5)[0]).startswith("A step with 1 thread: ")


def test_faster_counts_that_were_passed_over_are_explained():
    def said(limit_ms, *points):
        series = answered(*points, max_p99_ms=limit_ms)
        series = replace(series, points=tuple(replace(p, steps=200) for p in series.points))
        return [*map(plain, remarks(series, limit_ms))]

    points = (1, 100, 12), (2, 103, 20), (4, 190, 31), (8, 200, 60), (16, 90, 99)
    assert said(30, *points) == [
        "Passed over: the gain with 2 threads is under 5% or within the noise; with 4, 8 threads "
        "the latency limit is not met (p99 31.0 ms with 4)."
    ]
    assert said(None, (1, 100), (2, 190), (4, 150)) == []


def test_a_lone_count_is_not_passed_off_as_a_choice():
    assert plain(answer(answered((2, 190)), None)) == (
        "Best: 2 threads, 190 tokens/s (the only count tried)."
    )


def test_overload_and_failure():
    behind = answered((1, 40, 900, "overload"), load="rate=50")
    assert plain(answer(behind, None)) == "No count keeps up with rate=50."
    assert plain(answer(answered((1, None, None, "failed")), None)) == "Nothing was measured."


def test_a_win_says_by_how_much():
    assert against_threads((1, 100), (2, 160)) == (
        "process (2 workers) wins: 1.60× the throughput of thread (1 worker)."
    )


def test_ranks_are_counted_as_ranks():
    ranks = answered((1, 100), (2, 160), number=2, mode="rank")
    assert plain(comparison([answered((1, 100)), ranks])) == (
        "rank (2 ranks) wins: 1.60× the throughput of thread (1 worker)."
    )


def test_close_series_tie():
    assert against_threads((1, 102)) == (
        "A tie: process (1 worker) and thread (1 worker) cannot be told apart."
    )


def test_different_units_have_no_winner():
    assert "different units" in against_threads((1, 900), unit="images")


def test_a_series_that_misses_the_latency_limit_cannot_win():
    assert against_threads((1, 900, 50), max_p99_ms=30) == (
        "thread (1 worker) wins: no other series has a count to recommend."
    )


def test_at_a_fixed_rate_fewer_workers_win_and_then_the_lower_p99():
    assert against_threads((1, 60, 900, "overload"), (2, 100, 5), load="rate=100") == (
        "thread (1 worker) wins: it keeps up with fewer workers than process (2 workers)."
    )
    assert against_threads((1, 100, 5), load="rate=100") == (
        "process (1 worker) wins: its p99 is 2.00× lower than that of thread (1 worker)."
    )


def test_one_measured_series_is_compared_with_nothing():
    assert against_threads((1, None, None, "failed")) == ""


def test_an_answer_from_one_noisy_visit_says_so():
    assert "one noisy visit" in plain(answer(answered((1, 100, 9), (2, 190, 9, "noisy")), None))
    assert "one noisy visit" in against_threads((1, 300, 10, "noisy"))
    assert "noisy" not in against_threads((1, 300, 10))


def test_steps_with_no_items_are_explained():
    series = series_of({}, 1, points=(Point(workers=1, steps=50, items_per_s=0.0),))
    assert "items_per_step" in plain(answer(series, None))
