"""Acts on what workers say about themselves."""

from __future__ import annotations

from gpuwatch.engine.curve import Curve
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.worker import WorkerHandle
from gpuwatch.figures import duration
from gpuwatch.host.channel import Message
from gpuwatch.host.cuda import STREAMS_PER_DEVICE
from gpuwatch.host.ring import MAX_PHASES
from gpuwatch.records.events import Operator, Traced, WorkerPlaced


class WorkerNews:
    def __init__(self, curve: Curve, rig: Rig) -> None:
        self._curve = curve
        self._rig = rig
        self._compiled_s: dict[int, float] = {}

    def hear(self, worker: WorkerHandle, message: Message) -> None:
        match message["kind"]:
            case "started":
                worker.tid = message["tid"]
            case "placed":
                self._on_placed(worker, message)
            case "phase" if worker.ring and len(worker.ring.phases) < MAX_PHASES:
                worker.ring.phases.append(message["name"])
            case "phase" if worker.ring:
                self._warn(f"Only a step's first {MAX_PHASES} phase names are timed.")
            case "note":
                worker.note = message["text"] or None
            case "unit":
                self._curve.unit = message["unit"]
            case "predicted":
                self._curve.predicted_ms = message["step_ms"]
            case "compiling":
                worker.compiling_since_ns = self._rig.now_ns()
            case "compiled":
                self._on_compiled(worker, message["seconds"])
            case "traced":
                self._on_traced(worker, message)
            case "ended":
                worker.end()

    def _on_placed(self, worker: WorkerHandle, message: Message) -> None:
        assert worker.host
        assert worker.tid
        curve = self._curve
        facts = curve.facts = message["facts"]
        if not worker.placed:
            span = facts["gil_span"] and tuple(facts["gil_span"])
            self._rig.threads.watch(worker.host.pid, worker.tid, span, is_rank=curve.is_group)
        elif curve.recipe.shares_weights and not message["has_shared"]:
            self._warn("--share-weights has no effect: build the model in worker.shared().")
        worker.placed, worker.device, worker.gpu_uuid = True, message["device"], message["uuid"]
        said = worker.device or ("cpu" if message["why_cpu"] else None)
        curve.settle_device(said, self._rig.gpus())
        self._rig.emit(
            WorkerPlaced(
                elapsed_s=self._rig.elapsed_s(),
                series=curve.number,
                worker=worker.number,
                worker_index=worker.index,
                pid=worker.host.own_pid,
                device=worker.device,
                gpu_uuid=worker.gpu_uuid,
                why_cpu=message["why_cpu"],
                torch_version=facts["torch"],
            )
        )
        if module := facts["gil_enabled_by"]:
            self._warn(
                f"Importing '{module}' turned the GIL back on in Python {facts['python']}. "
                "Upgrade that package, or set PYTHON_GIL=0 if it is thread-safe."
            )
        if message["streams_shared"]:
            self._warn(
                f"torch has {STREAMS_PER_DEVICE} streams a card, so some threads share one "
                "and wait for each other's work."
            )

    def _on_compiled(self, worker: WorkerHandle, seconds: float) -> None:
        worker.compiling_since_ns = None
        total_s = self._compiled_s[worker.number] = self._compiled_s.get(worker.number, 0) + seconds
        self._curve.compile_s = max(self._curve.compile_s or 0.0, total_s)
        self._rig.log("info", f"Compiled in {duration(1000 * seconds)}.", f"worker {worker.number}")

    def _on_traced(self, worker: WorkerHandle, message: Message) -> None:
        if message["error"] or worker.trace_path is None:
            self.give_up_trace(worker, message["error"])
            return
        path, worker.trace_path = str(worker.trace_path), None
        self._rig.log("info", f"Saved a trace: {path}", f"worker {worker.number}")
        self._rig.emit(
            Traced(
                elapsed_s=self._rig.elapsed_s(),
                series=self._curve.number,
                worker=worker.number,
                path=path,
                operators=tuple(Operator(**each) for each in message["operators"]),
            )
        )

    def give_up_trace(self, worker: WorkerHandle, why: str | None = None) -> None:
        if path := worker.trace_path:
            worker.trace_path = None
            path.unlink(missing_ok=True)
            self._rig.log("warning", f"No trace was saved. {why or 'The worker ended first.'}")

    def _warn(self, text: str) -> None:
        self._rig.warn_once(self._curve.number, text)
