import threading

from gpuwatch.records.events import SessionEnded
from gpuwatch.store.background import BackgroundWriter

EVENTS = [SessionEnded(elapsed_s=float(at)) for at in range(500)]


class Disk:
    def __init__(self, error=None):
        self.error, self.written, self.closed = error, [], False
        self.responds = threading.Event()

    def write(self, batch):
        self.responds.wait(60)
        if self.error:
            raise self.error
        self.written += batch

    def close(self):
        self.closed = True


def test_a_hung_disk_blocks_nobody_and_loses_nothing():
    disk, errors = Disk(), []
    writer = BackgroundWriter(disk, errors.append)
    for event in EVENTS:
        writer.put(event)
    assert not writer.flush(0.01)
    assert not writer.close(0.01)
    disk.responds.set()
    assert writer.close(60)
    assert (disk.written, disk.closed, errors) == (EVENTS, True, [])


def test_a_failing_disk_warns_once():
    disk, errors = Disk(OSError("full")), []
    disk.responds.set()
    writer = BackgroundWriter(disk, errors.append)
    for event in EVENTS[:2]:
        writer.put(event)
        assert writer.flush(60)
    assert writer.close(60)
    assert (writer.failed, errors, disk.closed) == (True, [disk.error], True)
