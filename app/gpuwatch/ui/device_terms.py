"""What each figure on the page of devices means."""

from __future__ import annotations

DEVICE_TERMS = {
    "busy": "The share of time in which any kernel ran. One tiny kernel can make it 100%.",
    "SM": "The share of the card's multiprocessors at work. This and the next three need Hopper "
    "or later.",
    "tensor": "The share of time in which the tensor cores worked.",
    "DRAM": "The share of the card's memory bandwidth in use.",
    "warps": "Occupancy: active warps, against the most that the card can hold.",
    "clock, VRAM": "The clock of the multiprocessors, against its highest, and that of the memory.",
    "throttled": "The card has lowered its clock, for the reason given. Its lower edge shows "
    "when, over the last minute.",
    "stale": "The driver has not answered for so long. Old figures are never shown as new.",
    "lost": "The driver says that the card is gone, or needs a reset.",
    "ours, other": "Whether this gpuwatch started the process. In a container it may not be known.",
    "quota": "The CPU time that a container or service may use, in cores.",
    "▁▃▅▇": "The last minute, newest on the right. With many cores, a cell is one core now.",
}
