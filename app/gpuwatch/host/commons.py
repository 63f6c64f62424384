"""What the workers of one host have in common."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from gpuwatch.host.api import Shelf
from gpuwatch.host.channel import Channel
from gpuwatch.host.compiles import CompileWatch
from gpuwatch.host.cuda import StreamPool
from gpuwatch.host.floor import Floor
from gpuwatch.host.gil import GilWatch
from gpuwatch.host.group import Membership
from gpuwatch.host.loading import Workload
from gpuwatch.host.rendezvous import SharedLock
from gpuwatch.host.set_ups import SetUpQueue
from gpuwatch.host.thread_settings import ThreadSettings


@dataclass
class Commons:
    channel: Channel
    settings: ThreadSettings
    gil: GilWatch
    memory_lock: SharedLock
    member: Membership | None
    floor: Floor = field(default_factory=Floor)
    set_ups: SetUpQueue = field(default_factory=SetUpQueue)
    compiles: CompileWatch = field(default_factory=CompileWatch)


@dataclass
class Job:
    """A workload in a host. There are two where a background job has a stream there."""

    workload: Workload
    shelf: Shelf = field(default_factory=Shelf)
    streams: StreamPool = field(default_factory=StreamPool)
    once_warm: Callable[[], None] = lambda: None
