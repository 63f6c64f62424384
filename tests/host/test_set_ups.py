import threading

from gpuwatch.host import set_ups
from gpuwatch.host.set_ups import SetUpQueue


def test_a_hung_set_up_holds_the_others_up_only_until_its_worker_is_removed(monkeypatch):
    monkeypatch.setattr(set_ups, "_PATIENCE_WITH_A_LEAVER_S", 0.1)
    queue, removed, entered = SetUpQueue(), threading.Event(), threading.Event()

    def set_up():
        with queue.turn(lambda: False):
            entered.set()

    with queue.turn(removed.is_set):
        threading.Thread(target=set_up, daemon=True).start()
        assert not entered.wait(0.5)
        removed.set()
        assert entered.wait(60)


def test_a_worker_removed_while_it_waits_gets_no_turn():
    queue = SetUpQueue()

    with queue.turn(lambda: False) as first, queue.turn(lambda: True) as second:
        assert (first, second) == (True, False)
