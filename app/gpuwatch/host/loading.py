"""Finds a workload's function, and turns it into a step for each worker."""

from __future__ import annotations

import contextlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from types import CoroutineType, FunctionType, GeneratorType, ModuleType
from typing import Any

from gpuwatch.errors import UsageError, nearest
from gpuwatch.host.api import DEFAULT_UNIT, UNIT_ATTRIBUTE, Worker
from gpuwatch.host.hooks import RANKS_ATTRIBUTE, RankRule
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
            _refuse_async(function, f"{name}()")
            self._worker_argument, parameters = read_signature(function)
        else:
            _require_step(function, f"{name}()")
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        unit = getattr(function, UNIT_ATTRIBUTE, DEFAULT_UNIT)
        self.description = Description(summary, unit, parameters)

    def why_not_on(self, ranks: int, params: Mapping[str, Value]) -> str | None:
        rule: RankRule | None = getattr(self._function, RANKS_ATTRIBUTE, None)
        return rule(self._typed(params), ranks) if rule else None

    def _typed(self, params: Mapping[str, Value]) -> dict[str, object]:
        paths = {each.name for each in self.description.parameters if each.kind == "path"}
        return {
            name: _as_path(value) if name in paths and value is not None else value
            for name, value in params.items()
        }

    def set_up(
        self, worker: Worker, params: Mapping[str, Value], cleanup: contextlib.ExitStack
    ) -> Step:
        if not self._decorated:
            return self._function
        arguments = self._typed(params)
        if self._worker_argument:
            arguments[self._worker_argument] = worker
        call = inspect.signature(self._function).bind_partial()
        call.arguments.update(arguments)
        call.apply_defaults()  # so that each goes by position or by name, as it must
        made = self._function(*call.args, **call.kwargs)
        if isinstance(made, Generator):
            cleanup.callback(next, made, None)
            made = next(made, None)
        if not callable(made):
            raise UsageError(
                f"{self._name}() gave {type(made).__name__}, not a step. "
                "End it with 'return step' or 'yield step', without calling the step."
            )
        _require_step(made, f"The step of {self._name}()")
        if not _is_amount(worker.items_per_step):
            raise UsageError(
                f"worker.items_per_step is {worker.items_per_step!r}. Set it to a number from 0 up."
            )
        step: Step = made
        return step


def _as_path(value: Value) -> Path:
    # Shells leave the ~ of `-p model=~/x` alone.
    return Path(os.path.expanduser(str(value)))  # noqa: PTH111 - Path's raises on an unknown user


def _is_amount(value: Any) -> bool:
    try:
        return not isinstance(value, str | bytes) and 0 <= float(value) < 1e300
    except (TypeError, ValueError, OverflowError):
        return False


def _runs(test: Callable[[object], bool], function: Callable[..., Any]) -> bool:
    return test(function) or test(type(function).__call__)


def _refuse_async(function: Callable[..., Any], name: str) -> None:
    if _runs(inspect.iscoroutinefunction, function) or _runs(inspect.isasyncgenfunction, function):
        raise UsageError(f"{name} is async. Call it from a plain function, with asyncio.run().")


def _require_step(function: Callable[..., Any], name: str) -> None:
    # Calling one of these does none of its work, so it would be timed at nearly nothing.
    _refuse_async(function, name)
    if _runs(inspect.isgeneratorfunction, function):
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


def require_work_done(returned: type) -> None:
    """A step that hands its work back undone would be timed at nearly nothing."""
    if returned is FunctionType:
        raise UsageError(
            "The step returned a function. If that is the real step, add @gpuwatch.workload to "
            "the function that makes it."
        )
    if returned in (CoroutineType, GeneratorType):
        raise UsageError(f"The step returned a {returned.__name__}. Run it to its end in the step.")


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
    path = path.parent.resolve() / path.name
    root, parts = path.parent, [] if path.stem == "__init__" else [path.stem]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    # Its real name lets its neighbours, pickle and relative imports find it.
    name = ".".join(parts)
    taken = not parts or parts[0] in sys.modules or parts[0] in sys.stdlib_module_names
    # Last, where a profile.py or a package's types.py would stand in for the standard library's.
    sys.path.insert(len(sys.path) if taken else 0, str(root))
    if root != path.parent:
        sys.path.append(str(path.parent))
    if taken or "." in path.stem:
        name = "_gpuwatch_workload"
    elif root != path.parent and path.suffix == ".py":
        return importlib.import_module(name)  # its package comes first, and may import it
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
