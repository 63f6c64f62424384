"""Which of NVML's cards CUDA means."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence

from gpuwatch.records.readings import GpuReading

# A MIG instance's UUID tells nothing about its card's. UUIDs are unique, so one table serves all.
_CARD_OF_INSTANCE: dict[str, str] = {}


def note_instances(card_uuid: str, instance_uuids: Iterable[str]) -> None:
    _CARD_OF_INSTANCE.update(dict.fromkeys(map(_bare, instance_uuids), _bare(card_uuid)))


def find_gpu(gpus: Sequence[GpuReading], cuda_uuid: str) -> GpuReading | None:
    """The card that has this UUID, or holds the MIG instance that has.

    torch writes a UUID bare, and NVML with GPU- or MIG- in front.
    """
    wanted = _CARD_OF_INSTANCE.get(_bare(cuda_uuid), _bare(cuda_uuid))
    return next((gpu for gpu in gpus if gpu.uuid and _bare(gpu.uuid) == wanted), None)


def first_visible(
    gpus: Sequence[GpuReading], environ: Mapping[str, str] = os.environ
) -> GpuReading | None:
    """The card that CUDA would call device 0, for a worker that does not say which it uses.

    An index is taken as NVML's. CUDA's can differ where a machine mixes models of card, so
    prefer `find_gpu` wherever a UUID is known.
    """
    setting = environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return gpus[0] if gpus else None
    entries = [entry.strip() for entry in setting.split(",")]
    if entries[0].upper().startswith("MIG-"):
        return _card_of_instance(gpus, entries[0])
    visible: list[GpuReading] = []
    for entry in entries:
        gpu = _named(gpus, entry)
        if gpu is None:  # CUDA keeps the entries ahead of an invalid one
            break
        if gpu in visible:  # but none at all after a repeated one
            return None
        visible.append(gpu)
    return visible[0] if visible else None


def _named(gpus: Sequence[GpuReading], entry: str) -> GpuReading | None:
    if digits := re.match(r"\+?[0-9]{1,9}", entry):  # CUDA ignores whatever follows the number
        return next((gpu for gpu in gpus if gpu.index == int(digits[0])), None)
    if not entry.upper().startswith("GPU-"):
        return None
    matches = [gpu for gpu in gpus if gpu.uuid and gpu.uuid.lower().startswith(entry.lower())]
    return matches[0] if len(matches) == 1 else None


def _card_of_instance(gpus: Sequence[GpuReading], entry: str) -> GpuReading | None:
    if "/" in entry:  # the older form names its card: MIG-GPU-<uuid>/<instance>/<instance>
        return find_gpu(gpus, entry.partition("/")[0])
    known = list(_CARD_OF_INSTANCE)  # a copy, since the poller may add to it
    if len(matches := [uuid for uuid in known if uuid.startswith(_bare(entry))]) == 1:
        return find_gpu(gpus, matches[0])
    # A driver may refuse to list the instances.
    return find_gpu(gpus, entry) or (gpus[0] if len(gpus) == 1 and not known else None)


def _bare(uuid: str) -> str:
    return uuid.strip().lower().removeprefix("mig-").removeprefix("gpu-")
