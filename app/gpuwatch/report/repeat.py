"""The commands that measure a session's points again."""

from __future__ import annotations

import itertools
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuwatch.records.results import Series
from gpuwatch.records.workloads import as_text
from gpuwatch.store.overview import Overview

_OWN_FILES = ("--session", "--csv")  # the first would be refused, and the second replaced
_OF_A_CLUSTER = ("--ray", "--ray-cpus", "--ray-gpus")
_DEFAULTS = {"device": "auto", "load": "loop", "intra_op": 1, "start_method": "spawn"}
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def repeating_commands(overview: Overview) -> list[str]:
    """A sweep's own command. Keys and scripts leave none, so theirs comes from the settings."""
    if overview.command[1:2] == ("sweep",) or not overview.result.series:
        return [_joined([*_without_files(overview.command)])] if overview.command else []
    modes: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
    for series in overview.result.series:
        own_python = series.python not in (None, overview.result.environment.get("python_version"))
        remark = f"  # and --python, with the path of Python {series.python}" * own_python
        modes[(*_arguments(series, overview.max_p99_ms),), remark].append(series.mode or "thread")
    return [
        _joined([*arguments, *_cluster_options(overview), "-m", ",".join(dict.fromkeys(own))])
        + remark
        for (arguments, remark), own in modes.items()
    ]


def _cluster_options(overview: Overview) -> list[str]:
    """They are no series' settings."""
    words = [
        part for word in overview.command for part in word.split("=", word.startswith("--ray"))
    ]
    found = [
        each for pair in itertools.pairwise(words) if pair[0] in _OF_A_CLUSTER for each in pair
    ]
    return found or ["--ray", "ADDRESS"] * ("cluster_ray" in overview.result.environment)


def _without_files(command: Sequence[str]) -> Iterator[str]:
    arguments = iter(command)
    for argument in arguments:
        if argument in _OWN_FILES:
            next(arguments, None)
        elif argument.partition("=")[0] not in _OWN_FILES:
            yield argument


def _arguments(series: Series, max_p99_ms: float | None) -> Iterator[str]:
    yield from ("gpuwatch", "sweep", series.workload or "WORKLOAD")
    for name, value in (series.params or {}).items():
        yield from ("-p", f"{name}={as_text(value)}")
    yield from ("-w", ",".join(str(point.workers) for point in series.points))
    for name in (*_DEFAULTS, "background"):
        if (value := getattr(series, name)) not in (None, _DEFAULTS.get(name)):
            yield from (f"--{name.replace('_', '-')}", str(value))
    if series.share_weights:
        yield "--share-weights"
    if max_p99_ms is not None:
        yield from ("--max-p99", f"{max_p99_ms:.12g}ms")


def _joined(arguments: Sequence[str]) -> str:
    return " ".join(map(_quoted, arguments))


def _quoted(argument: str) -> str:
    """What a page cannot show is spelled in bytes, as bash and zsh read them."""
    if not _UNPRINTABLE.search(argument):
        return shlex.quote(argument)
    escaped = argument.replace("\\", "\\\\").replace("'", "\\'")
    return f"$'{_UNPRINTABLE.sub(lambda found: _as_bytes(found[0]), escaped)}'"


def _as_bytes(character: str) -> str:
    errors = "surrogateescape" if "\udc80" <= character <= "\udcff" else "surrogatepass"
    return "".join(f"\\x{byte:02x}" for byte in character.encode(errors=errors))
