"""The door to NVIDIA's driver. Any call may hang, so only the poller's threads make them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")

MIB = 1 << 20
NO_DRIVER = "No NVIDIA driver was found."

# NVML's error codes, by number since older bindings lack some of the names.
_NOT_SUPPORTED, _NO_PERMISSION, _NO_FUNCTION, _OLD_STRUCT, _DEPRECATED = 3, 4, 13, 25, 26
_GPU_LOST, _RESET_REQUIRED, _GPU_NOT_FOUND = 15, 16, 28
_NOT_LOADED, _NO_LIBRARY, _BLOCKED, _VERSION_MISMATCH = 9, 12, 17, 18
_WILL_NEVER_WORK = (_NOT_SUPPORTED, _NO_PERMISSION, _NO_FUNCTION, _OLD_STRUCT, _DEPRECATED)
_CARD_IS_GONE = (_GPU_LOST, _RESET_REQUIRED, _GPU_NOT_FOUND)
_PROBLEMS = {
    _NO_LIBRARY: NO_DRIVER,
    _NOT_LOADED: "The NVIDIA driver is not loaded. Reboot, or in a container pass --gpus all.",
    _VERSION_MISMATCH: "The NVIDIA driver and its library differ in version. Reboot to fix it.",
    _NO_PERMISSION: "The NVIDIA driver refused access. Check the permissions of /dev/nvidia*.",
    _BLOCKED: "The system blocks access to the GPU. In a container, pass --gpus all.",
    _NO_FUNCTION: "The NVIDIA driver is too old to be read. Update it.",
}


class DriverError(Exception):
    """No card can be read. The message gives the cause and the remedy."""


class CardLostError(Exception):
    pass


@dataclass(frozen=True)
class Driver:
    pynvml: Any
    cards: int
    version: str | None
    cuda_version: str | None  # the newest that it can run


def open_driver() -> Driver:
    """NVML is left to close with the process: its shutdown is one more call that can hang."""
    try:
        import pynvml
    except Exception as error:
        raise DriverError("The nvidia-ml-py package did not load. Reinstall it.") from error
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except Exception as error:  # not all of pynvml's errors are NVMLErrors
        raise DriverError(_explain(error)) from error
    version = cuda_version = None
    with contextlib.suppress(Exception):
        version = text_from(pynvml.nvmlSystemGetDriverVersion) or None
    with contextlib.suppress(Exception):
        major, minor = divmod(pynvml.nvmlSystemGetCudaDriverVersion(), 1000)
        cuda_version = f"{major}.{minor // 10}"
    return Driver(pynvml, count, version, cuda_version)


class Link:
    """Puts questions to one card, and never repeats one that it does not support.

    An answer that cannot be had is None, unless the card is gone: that raises `CardLostError`.
    """

    def __init__(self, pynvml: Any, index: int) -> None:
        self.nvml = pynvml
        self.unsupported: set[str] = set()
        self._index = index
        self._handle: Any = None
        self._answered = self._failed = False

    @contextlib.contextmanager
    def round(self) -> Iterator[None]:
        if self._handle is None:
            try:
                self._handle = self.nvml.nvmlDeviceGetHandleByIndex(self._index)
            except Exception as error:
                raise CardLostError from error
        self._answered = self._failed = False
        yield
        # A card that has fallen off the bus may give only "unknown error", to every question.
        if self._failed and not self._answered:
            raise CardLostError

    def call(self, function: str, *args: Any) -> Any:
        topic = " ".join([function, *map(str, args)])
        return self.ask(topic, lambda card: getattr(self.nvml, function)(card, *args))

    def call_newest(self, function: str, older_function: str, *args: int) -> Any:
        answer = self.call(function, *args)
        too_new = " ".join([function, *map(str, args)]) in self.unsupported
        return self.call(older_function, *args) if too_new else answer

    def ask(self, topic: str, question: Callable[[Any], T]) -> T | None:
        if topic in self.unsupported:
            return None
        try:
            answer = question(self._handle)
        except Exception as error:
            code = code_of(error)
            if code in _CARD_IS_GONE:
                raise CardLostError from error
            # An error with no code comes from bindings that do not fit this driver.
            if code is None or code in _WILL_NEVER_WORK:
                self.unsupported.add(topic)
            else:
                self._failed = True
            return None
        self._answered = True
        return answer


def code_of(error: Exception) -> int | None:
    code = getattr(error, "value", None)
    return code if isinstance(code, int) else None


def _explain(error: Exception) -> str:
    if (code := code_of(error)) in _PROBLEMS:
        return _PROBLEMS[code]
    cause = _printable(str(error)) or type(error).__name__
    return f"The NVIDIA driver could not be read ({cause}). Check that nvidia-smi works."


def text_from(function: Callable[..., str], *args: Any) -> str:
    try:
        return _printable(function(*args))
    except UnicodeDecodeError as error:
        return _printable(error.object.decode(errors="ignore"))


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text)).strip()
