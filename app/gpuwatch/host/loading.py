"""Finds a workload's function, and turns it into a step for each worker."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from gpuwatch.errors import UsageError, nearest
from gpuwatch.host.api import DEFAULT_UNIT, UNIT_ATTRIBUTE, Worker
from gpuwatch.host.signature import read_signature
from gpuwatch.records.workloads import Description, Parameter, Value

Step = Callable[[], object]


class Workload:
    """A plain step, or a decorated function that makes one."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function = function
        self._name = name
        self._decorated = hasattr(function, UNIT_ATTRIBUTE)
        self._worker_argument: str | None = None
        parameters: tuple[Parameter, ...] = ()
        if self._decorated:
            self._worker_argument, parameters = read_signature(function)
        else:
            _require_step(function, f"{name}()")
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        unit = getattr(function, UNIT_ATTRIBUTE, DEFAULT_UNIT)
        self.description = Description(summary, unit, parameters)

    def set_up(
        self, worker: Worker, params: Mapping[str, Value], cleanup: contextlib.ExitStack
    ) -> Step:
        if not self._decorated:
            return self._function
        paths = {each.name for each in self.description.parameters if each.kind == "path"}
        arguments = {
            name: Path(str(value)) if name in paths and value is not None else value
            for name, value in params.items()
        }
        made = self._function(*([worker] if self._worker_argument else []), **arguments)
        if isinstance(made, Generator):
            cleanup.callback(next, made, None)
            made = next(made, None)
        if not callable(made):
            raise UsageError(
                f"{self._name}() gave {type(made).__name__}, not a step. "
                "End it with 'return step' or 'yield step', without calling the step."
            )
        _require_step(made, f"The step of {self._name}()")
        if isinstance(worker.items_per_step, str) or not 0 <= float(worker.items_per_step) < 1e300:
            raise UsageError(
                f"worker.items_per_step is {worker.items_per_step!r}. Set it to a number from 0 up."
            )
        step: Step = made
        return step


def _require_step(function: Callable[..., Any], name: str) -> None:
    # Calling one of these does none of its work, so it would be timed at nearly nothing.
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"{name} is async. Call it from a plain function, with asyncio.run().")
    if inspect.isgeneratorfunction(function):
        raise UsageError(f"{name} is a generator. To yield a step, add @gpuwatch.workload to it.")
    try:
        inspect.signature(function, follow_wrapped=False).bind()
    except TypeError as error:
        raise UsageError(
            f"{name} must take no argument ({error}). "
            "For set-up and parameters, use @gpuwatch.workload and return the step."
        ) from None
    except ValueError:  # some built-in functions have no signature to check
        return


def load_workload(source: str, name: str, *, is_file: bool) -> Workload:
    module = _import_file(Path(source)) if is_file else _import_module(source)
    label = Path(source).name if is_file else source
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            problem = f"{label} has no '{name}'." if name else f"Name a function: {label}:NAME."
            raise UsageError(f"{problem} {nearest(part, _functions_of(module), 'functions')}")
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(
            f"'{name}' in {label} is not a function, but {type(found).__name__}. "
            "Name a function that takes no argument."
        )
    return Workload(found, name)


def _functions_of(module: ModuleType) -> list[str]:
    return [
        name
        for name, value in vars(module).items()
        if callable(value) and getattr(value, "__module__", None) == module.__name__
    ]


def _import_file(path: Path) -> ModuleType:
    sys.argv = [str(path)]
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    sys.path[:0] = dict.fromkeys([str(path.parent), str(root)])
    # Its real name lets its neighbours, pickle and relative imports find it.
    name = ".".join(parts)
    if name in sys.modules or "." in path.stem or path.stem == "__main__":
        name = "_gpuwatch_workload"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.argv = [name]
    # Last, so that a stray file in the current folder cannot stand in for a library.
    sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(
                f"There is no module '{error.name}' in {sys.executable} or the current folder. "
                "Install it, or name a file: path/file.py:NAME."
            ) from None
        raise
