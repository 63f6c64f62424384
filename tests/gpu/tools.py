"""What the tests on a card have in common."""

import subprocess
from pathlib import Path

import gpuwatch


def workload(name):
    return f"{Path(__file__).with_name('on_card.py')}:{name}"


def measure(label, workers, **options):
    """The result of a short sweep on cuda:0, in which no worker failed."""
    options = {"device": "cuda:0", "seconds": 2, "repeats": 1, "session": "s.gpuwatch"} | options
    result = gpuwatch.sweep(label, workers=workers, **options)
    points = result.series[0].points
    assert [(each.workers, each.error) for each in points] == [(count, None) for count in workers]
    return result


def until_settled(run, workers):
    """The causes of failure by worker, once each one runs or has failed."""

    def settled(now):
        return [each.state in ("running", "failed") for each in now.workers] == [True] * workers

    return {each.worker: each.cause for each in run.until(settled).workers if each.cause}


def nvidia_smi(card, field):
    """One field of a card: a number where it is one, and None where the card lacks it."""
    command = [
        "nvidia-smi",
        f"--id={card}",
        f"--query-gpu={field}",
        "--format=csv,noheader,nounits",
    ]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    try:
        return float(text)
    except ValueError:
        return None if "N/A" in text or text.startswith("[") else text
