import pytest

from gpuwatch.host.warmup import WarmUp


@pytest.mark.parametrize(
    ("took_ms", "warming_steps"),
    [
        pytest.param([10] * 99, 26, id="a quarter second after the first step"),
        pytest.param([5000] + [10] * 99, 26, id="a slow first step is no part of it"),
        pytest.param([3000] * 9, 2, id="slow steps"),
        pytest.param([9000, 4000, 1000, 1000, 1000], 4, id="until they stop getting quicker"),
        pytest.param([2 ** (30 - n) for n in range(20)], 8, id="but not for ever"),
    ],
)
def test_warm_up_lasts(took_ms, warming_steps):
    warm_up, now_ns, over = WarmUp(), 10**12, []
    for each in took_ms:
        start_ns, now_ns = now_ns, now_ns + each * 10**6
        over.append(warm_up.is_over_after(start_ns, now_ns))
    assert over.index(True) + 1 == warming_steps
