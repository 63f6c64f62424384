"""The order of the workloads' CUDA calls, against a torch that only writes them down."""

import contextlib
import itertools
import sys
import weakref
from types import SimpleNamespace

import pytest

import gpuwatch
from gpuwatch.host.devices import Placement
from gpuwatch.host.hooks import Hooks
from gpuwatch_workloads.support import compiling, passes


class Cuda:
    def __init__(self):
        self.log = []
        self._numbers = itertools.count(1)
        self.current = self.named_stream("own")
        self.nvtx = SimpleNamespace(
            range_push=lambda label: self.log.append(f"push {label}"),
            range_pop=lambda: self.log.append("pop"),
        )

    def named_stream(self, name):
        def wait_stream(other):
            self.log.append(f"{name} waits for {other.name}")

        return SimpleNamespace(name=name, wait_stream=wait_stream)

    def Stream(self, device):
        return self.named_stream(f"side{next(self._numbers)}")

    def CUDAGraph(self):
        graph = SimpleNamespace(replay=lambda: self.log.append(f"replay {graph.work}"))
        return graph

    def current_stream(self, device):
        return self.current

    def graph_pool_handle(self):
        return object()

    @contextlib.contextmanager
    def stream(self, stream):
        before, self.current = self.current, stream
        yield
        self.current = before

    @contextlib.contextmanager
    def graph(self, graph, pool, stream, capture_error_mode):
        self.log.append(f"capture {capture_error_mode}")
        with self.stream(stream):
            yield
        graph.work = self.log[-1]

    def work(self, name):
        return lambda: self.log.append(f"{name} on {self.current.name}") or name


@pytest.fixture
def cuda(monkeypatch):
    dynamo = SimpleNamespace(
        config=SimpleNamespace(patch=lambda **_: contextlib.nullcontext()),
        exc=SimpleNamespace(TorchDynamoException=ArithmeticError),
    )
    torch = SimpleNamespace(cuda=Cuda(), _dynamo=dynamo, OutOfMemoryError=MemoryError)
    monkeypatch.setitem(sys.modules, "torch", torch)
    return torch.cuda


@pytest.fixture
def worker(cuda):
    class Pausing(Hooks):
        @contextlib.contextmanager
        def compiling(self):
            cuda.log.append("pause")
            yield
            cuda.log.append("resume")

    return gpuwatch.Worker(_placement=Placement("cuda:0"), _hooks=Pausing())


def test_passes_fork_from_and_join_the_stream_that_the_worker_has_by_then(cuda):
    step = passes.side_by_side("cuda:0", [cuda.work("a"), cuda.work("b")])
    cuda.current = cuda.named_stream("later")

    assert passes.labelled("cuda:0", "step", step)() == ["a", "b"]
    assert cuda.log == [
        "push step", "side1 waits for later", "side2 waits for later", "a on side1", "b on side2",
        "later waits for side1", "later waits for side2", "pop",
    ]  # fmt: skip


def test_graphs_are_warmed_and_captured_while_the_siblings_stand_still(cuda, worker):
    stages = compiling.warmed(worker, "reduce-overhead", [cuda.work("a"), cuda.work("b")])

    assert [stage() for stage in stages] == ["a", "b"]
    assert cuda.log == [
        "pause", "a on own", "b on own", "side1 waits for own", *["a on side1", "b on side1"] * 2,
        "capture thread_local", "a on side1", "capture thread_local", "b on side1", "resume",
        "replay a on side1", "replay b on side1",
    ]  # fmt: skip


def test_a_replay_keeps_alive_what_its_stage_reads(cuda, worker):
    class Tensor:
        pass

    def stage_reading(tensor):
        return lambda: cuda.log.append(id(tensor))

    tokens = Tensor()
    (replay,) = compiling.warmed(worker, "reduce-overhead", [stage_reading(tokens)])
    tokens = weakref.ref(tokens)

    assert tokens() is not None
    del replay
    assert tokens() is None


def test_the_default_mode_captures_nothing(cuda, worker):
    compiling.warmed(worker, "default", [cuda.work("a")])[0]()

    assert cuda.log == ["pause", "a on own", "resume", "a on own"]


def test_a_capture_that_fails_is_explained(cuda, worker):
    def reads_back():
        if cuda.log[-1].startswith("capture"):
            raise RuntimeError("operation not permitted when stream is capturing\nSearch for…")

    with pytest.raises(gpuwatch.UsageError, match=r"is capturing\).*Use -p compile=default"):
        compiling.warmed(worker, "reduce-overhead", [reads_back])


def test_on_cuda_it_is_a_c_compiler_that_is_needed(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)

    compiling.require_compiler("cuda:0", "off")
    with pytest.raises(gpuwatch.UsageError, match="needs a C compiler, and 'gcc' was not found"):
        compiling.require_compiler("cuda:0", "default")
