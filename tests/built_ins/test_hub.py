"""The one test that uses the real Hub."""

import pytest

import gpuwatch

pytestmark = pytest.mark.slow


@pytest.mark.timeout(900)
def test_distilgpt2_generates_in_a_sweep():
    params = {"model": "distilbert/distilgpt2", "task": "generate", "seq_len": 4, "new_tokens": 3}

    try:
        result = gpuwatch.sweep("hf", params=params, workers=2, device="cpu", seconds=1, repeats=1)
    except gpuwatch.UsageError as error:
        if "Cannot get" in str(error) or "HF_HUB_OFFLINE" in str(error):
            pytest.skip(f"Needs the Hugging Face Hub: {error}")
        raise

    (point,) = result.series[0].points
    assert point.error is None
    assert point.items_per_s == pytest.approx(3 * point.steps_per_s)
    assert list(point.phases_ms) == ["first_token", "later_tokens"]
