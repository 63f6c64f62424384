import functools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpuwatch
from gpuwatch.host.api import Shelf, Worker
from gpuwatch.host.devices import Placement
from gpuwatch.host.loading import Workload


def test_the_decorator_names_the_unit_and_leaves_the_function_callable():
    bare, named = gpuwatch.workload(lambda: 1), gpuwatch.workload(unit="images")(lambda: 2)
    assert [Workload(each, "f").description.unit for each in (bare, named)] == ["steps", "images"]
    assert (bare(), named()) == (1, 2)
    with pytest.raises(TypeError, match="unit='images'"):
        gpuwatch.workload("images")


def test_workers_that_ask_at_once_share_one_build():
    shelf, together = Shelf(), threading.Barrier(4)

    def set_up(_):
        together.wait()
        return Worker(_shelf=shelf).shared(lambda: time.sleep(0.02) or object())

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(set_up, range(4)))) == 1


def test_each_device_has_its_own_build():
    shelf = Shelf()
    workers = [Worker(_shelf=shelf, _placement=Placement(f"cuda:{n}")) for n in (0, 1, 0)]
    first, other, again = (worker.shared(object) for worker in workers)
    assert first is again
    assert first is not other


def test_different_builders_are_never_confused():
    def wrapped(builder):
        return functools.wraps(builder)(lambda: builder())

    shared = Worker().shared
    assert shared(lambda: []) is not shared(lambda: [])
    assert [shared(wrapped(lambda: 1)), shared(wrapped(lambda: 2))] == [1, 2]
    assert [shared(functools.partial(str, n)) for n in (1, 2)] == ["1", "2"]
    assert [shared(lambda n=n: n, key=n % 2) for n in range(4)] == [0, 1, 0, 1]


def test_a_builder_may_use_another_and_a_failed_one_is_tried_again():
    shared = Worker().shared
    with pytest.raises(ZeroDivisionError):
        shared(lambda: 1 / 0, key="model")
    assert shared(lambda: shared(lambda: 2) + 1, key="model") == 3
