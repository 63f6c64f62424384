import itertools
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.analysis.plan_costs import Network, Profile, ProfiledLayer
from gpuwatch.analysis.planner import make_plan
from gpuwatch.errors import UsageError
from tests.support.profiles import SLOW_NETWORK, SMALL, small_plan


def profile_of(*layers):
    """Each layer is (times by batch, parameter bytes, output bytes a sample)."""
    profiled = tuple(
        ProfiledLayer(
            name=f"layer {index}",
            param_bytes=params,
            output_bytes_per_sample=output,
            batches=tuple(sorted(times)),
            times_ms=tuple(float(times[batch]) for batch in sorted(times)),
        )
        for index, (times, params, output) in enumerate(layers)
    )
    return Profile(source="p.csv", seq_len=None, world_size=None, layers=profiled)


def widths(plan):
    return tuple(layer.gpus for layer in plan.layers)


def brute_force(layers, gpus, batch, limit, gb_per_s, latency_us):
    """Every assignment's time, GPU time and whether it is allowed, in exact arithmetic."""
    bytes_per_ms, latency = Fraction(gb_per_s * 10**9, 1000), Fraction(latency_us, 1000)

    def compute(times, g):
        size = Fraction(batch, g)
        low, high = max(b for b in times if b <= size), min(b for b in times if b >= size)
        slope = (times[high] - times[low]) / (high - low) if high > low else 0
        return times[low] + slope * (size - low)

    choices = [g for g in (1, 2, 4, 8, 16) if g <= gpus and g <= batch]
    computes = [{g: compute(times, g) for g in choices} for times, _, _ in layers]
    found = {}
    for assignment in itertools.product(choices, repeat=len(layers)):
        total, gpu_total, within = 0, 0, True
        for i, g in enumerate(assignment):
            ms, params = computes[i][g], layers[i][1]
            if i > 0 and (h := assignment[i - 1]) != g:
                moved = layers[i - 1][2] * abs(Fraction(batch, h) - Fraction(batch, g))
                ms += 2 * (moved / bytes_per_ms + latency)
            if g > 1 and params > 0:
                ms += Fraction(2 * (g - 1), g) * params / bytes_per_ms + latency
            if computes[i][1] > Fraction(3, 10) and g * ms / computes[i][1] > limit:
                within = False
            total, gpu_total = total + ms, gpu_total + g * ms
        found[assignment] = (total, gpu_total, within or set(assignment) == {1})
    return found


@st.composite
def random_layers(draw):
    sizes = {1, 16, *draw(st.sets(st.integers(2, 15), max_size=2))}
    fixed, per_sample = draw(st.sampled_from([0, 10, 30, 200])), draw(st.integers(0, 100))
    times = {b: Fraction(fixed + per_sample * b + draw(st.integers(0, 20)), 100) for b in sizes}
    sizes_bytes = st.sampled_from([0, 10**4, 10**5, 10**6, 10**7])
    return times, draw(sizes_bytes), draw(sizes_bytes)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(
    layers=st.lists(random_layers(), min_size=1, max_size=4),
    gpus=st.sampled_from([8, 4, 9, 6, 2, 1]),
    batch=st.sampled_from([16, 8, 12, 7, 4, 2, 1]),
    limit=st.sampled_from([Fraction(tenths, 10) for tenths in (20, 15, 12, 30, 10, 8, 500)]),
    gb_per_s=st.sampled_from([20, 266, 1]),
    latency_us=st.sampled_from([40, 0, 500]),
)
def test_the_plan_equals_brute_force(layers, gpus, batch, limit, gb_per_s, latency_us):
    network = Network(gb_per_s, latency_us)
    saved = make_plan(profile_of(*layers), gpus, batch, float(limit), network)

    found = brute_force(layers, gpus, batch, limit, gb_per_s, latency_us)
    best = min(costs for costs in found.values() if costs[2])
    assert found[widths(saved.plan)] == best
    assert widths(saved.data_parallel) == max(found)
    for plan in (saved.plan, saved.data_parallel):
        ms, gpu_ms, _ = found[widths(plan)]
        assert (plan.iteration_ms, plan.gpu_ms) == pytest.approx((float(ms), float(gpu_ms)))


def test_costs_worked_by_hand():
    saved = small_plan()

    # The head is over the limit on 4 GPUs (11.3) and on 2 (4.5), and must gather 3 samples.
    assert widths(saved.plan) == (4, 4, 1)
    parts = [(each.transfer_ms, each.compute_ms, each.sync_ms) for each in saved.plan.layers]
    assert parts == [pytest.approx(each) for each in [(0, 4, 1.6), (0, 3, 0), (3.2, 6, 0)]]
    amplifications = [layer.amplification for layer in saved.plan.layers]
    assert amplifications == pytest.approx([4 * 5.6 / 16, 4 * 3 / 9, 9.2 / 6])
    assert (saved.plan.iteration_ms, saved.plan.gpu_ms) == pytest.approx((17.8, 43.6))
    baseline = saved.data_parallel
    assert (baseline.iteration_ms, baseline.gpu_ms) == pytest.approx((25.7, 102.8))


def test_narrowing_counts_against_the_limit_even_on_one_gpu():
    # Gathering onto one GPU would take the head to 1.53, so the block narrows before it.
    assert widths(small_plan(limit=1.5).plan) == (4, 2, 1)


@pytest.mark.parametrize(("alone_ms", "gpus"), [(0.1 + 0.2, 4), (0.301, 1)])
def test_a_short_layer_is_free_of_the_limit(alone_ms, gpus):
    profile = profile_of(({1: 0.25, 4: alone_ms}, 0, 0))

    assert widths(make_plan(profile, 4, 4, 1.1, SLOW_NETWORK).plan) == (gpus,)


def test_a_layer_of_no_time_has_no_amplification():
    saved = make_plan(profile_of(({1: 0, 4: 0}, 0, 0)), 4, 4, 2, SLOW_NETWORK)

    assert (widths(saved.plan), saved.plan.layers[0].amplification) == ((1,), None)


@pytest.mark.parametrize(
    ("batch", "gpus", "message"),
    [
        (64, 2, r"batch of 64 is outside .* batch 4, 8, 32\. .*--global-batch from 4 to 32"),
        (2, 1, r"batch of 2 is outside .* batch 4, 8, 32\."),
        (8, 8, r"8 on 8 GPUs is 1 for each, .* batch 4, 8, 32\. Use --gpus 2, or .* batch of 1 "),
    ],
)
def test_a_batch_outside_the_profile_is_refused_with_its_sizes(batch, gpus, message):
    with pytest.raises(UsageError, match=message):
        make_plan(profile_of(({4: 1, 8: 2, 32: 8}, 0, 0)), gpus, batch, 2, SLOW_NETWORK)


def test_the_layer_that_ran_out_of_memory_is_named():
    larger = "".join(
        f"{layer},forward+backward,8,128,1,20,20,{sizes}\n"
        for layer, sizes in (("embedding", "1000000,250000"), ("block.0", "0,500000"))
    )

    with pytest.raises(UsageError, match=r"layer 'head' .* batch 1, 4 \(none at 8, .* 1 to 4"):
        small_plan(SMALL + larger, batch=8)
