"""Every call into NVIDIA's driver. Any of them may hang, so only the poller's thread makes them."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

from gpuwatch.records.readings import GpuReading

T = TypeVar("T")

_MIB = 1 << 20
# Power cap, hardware slowdown, software and hardware thermal limits, power brake.
_THROTTLE_BITS = 0x4 | 0x8 | 0x20 | 0x40 | 0x80
_READS_PER_POWER_LIMIT = 20  # it changes only when an administrator changes it

# NVML's error codes, by number since older bindings lack some of the names.
_NOT_SUPPORTED, _NO_PERMISSION, _NO_FUNCTION, _OLD_STRUCT, _DEPRECATED = 3, 4, 13, 25, 26
_GPU_LOST, _RESET_REQUIRED, _GPU_NOT_FOUND = 15, 16, 28
_NOT_LOADED, _NO_LIBRARY, _BLOCKED, _VERSION_MISMATCH = 9, 12, 17, 18
_WILL_NEVER_WORK = (_NOT_SUPPORTED, _NO_PERMISSION, _NO_FUNCTION, _OLD_STRUCT, _DEPRECATED)
_CARD_IS_GONE = (_GPU_LOST, _RESET_REQUIRED, _GPU_NOT_FOUND)
_PROBLEMS = {
    _NO_LIBRARY: "No NVIDIA driver was found.",
    _NOT_LOADED: "The NVIDIA driver is not loaded. Reboot, or in a container pass --gpus all.",
    _VERSION_MISMATCH: "The NVIDIA driver and its library differ in version. Reboot to fix it.",
    _NO_PERMISSION: "The NVIDIA driver refused access. Check the permissions of /dev/nvidia*.",
    _BLOCKED: "The system blocks access to the GPU. In a container, pass --gpus all.",
    _NO_FUNCTION: "The NVIDIA driver is too old to be read. Update it.",
}


class DriverError(Exception):
    """No card can be read. The message gives the cause and the remedy."""


class _CardLostError(Exception):
    pass


def open_driver() -> tuple[str | None, list[Card]]:
    """The driver's version and its cards.

    NVML is left to close with the process: its shutdown is one more call that can hang.
    """
    try:
        import pynvml
    except Exception as error:
        raise DriverError("The nvidia-ml-py package did not load. Reinstall it.") from error
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except Exception as error:  # not all of pynvml's errors are NVMLErrors
        raise DriverError(_explain(error)) from error
    try:
        version = _text(pynvml.nvmlSystemGetDriverVersion) or None
    except Exception:
        version = None
    return version, [Card(pynvml, index) for index in range(count)]


class Card:
    """One card, with its handle and what it has been found not to support."""

    def __init__(self, pynvml: Any, index: int) -> None:
        self._nvml = pynvml
        self._index = index
        self._handle: Any = None
        self._uuid: str | None = None
        self._name: str | None = None
        self._power_limit_mw: int | None = None
        self._reads = itertools.count()
        self._unsupported: set[str] = set()
        self._answered = self._failed = False

    def identity(self) -> GpuReading:
        """What is known so far, with no figures and no call to the driver."""
        return GpuReading(self._index, self._uuid or None, self._name or None)

    def read(self) -> GpuReading | None:
        """None while the card is lost."""
        self._answered = self._failed = False
        try:
            self._identify()
            reading = self._figures()
        except _CardLostError:
            return None
        # A card that has fallen off the bus may give only "unknown error", to every question.
        return None if self._failed and not self._answered else reading

    def _identify(self) -> None:
        nvml = self._nvml
        if self._handle is None:
            try:
                self._handle = nvml.nvmlDeviceGetHandleByIndex(self._index)
            except Exception as error:
                raise _CardLostError from error
        if self._uuid is None:
            self._uuid = self._ask("uuid", lambda card: _text(nvml.nvmlDeviceGetUUID, card))
        if self._name is None:
            self._name = self._ask("name", lambda card: _text(nvml.nvmlDeviceGetName, card))

    def _figures(self) -> GpuReading:
        util = self._call("nvmlDeviceGetUtilizationRates")
        memory = self._memory()
        if next(self._reads) % _READS_PER_POWER_LIMIT == 0 or self._power_limit_mw is None:
            self._power_limit_mw = self._call("nvmlDeviceGetEnforcedPowerLimit")
        events = self._newest_call(
            "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"
        )
        temperature = self._newest_call(
            "nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature", self._nvml.NVML_TEMPERATURE_GPU
        )
        return GpuReading(
            index=self._index,
            uuid=self._uuid or None,
            name=self._name or None,
            util_pct=None if util is None else float(util.gpu),
            mem_mib=None if memory is None else memory.used / _MIB,
            mem_total_mib=None if memory is None else memory.total / _MIB,
            power_w=_scaled(self._call("nvmlDeviceGetPowerUsage"), 1000),
            power_limit_w=_scaled(self._power_limit_mw, 1000),
            energy_j=_scaled(self._call("nvmlDeviceGetTotalEnergyConsumption"), 1000),
            temp_c=_scaled(temperature),
            clock_mhz=_scaled(self._call("nvmlDeviceGetClockInfo", self._nvml.NVML_CLOCK_SM)),
            throttled=None if events is None else bool(events & _THROTTLE_BITS),
            clock_events=events,
        )

    def _memory(self) -> Any:
        nvml = self._nvml
        memory = self._ask(
            "memory_v2", lambda card: nvml.nvmlDeviceGetMemoryInfo(card, nvml.nvmlMemory_v2)
        )
        # v1 counts the driver's reservation as used, so it never fills in for a passing error.
        if "memory_v2" in self._unsupported:
            memory = self._call("nvmlDeviceGetMemoryInfo")
        return memory if memory is not None and memory.total else None

    def _newest_call(self, function: str, older_function: str, *args: int) -> Any:
        answer = self._call(function, *args)
        return self._call(older_function, *args) if function in self._unsupported else answer

    def _call(self, function: str, *args: int) -> Any:
        return self._ask(function, lambda card: getattr(self._nvml, function)(card, *args))

    def _ask(self, topic: str, question: Callable[[Any], T]) -> T | None:
        if topic in self._unsupported:
            return None
        try:
            answer = question(self._handle)
        except Exception as error:
            code = _code(error)
            if code in _CARD_IS_GONE:
                raise _CardLostError from error
            # An error with no code comes from bindings that do not fit this driver.
            if code is None or code in _WILL_NEVER_WORK:
                self._unsupported.add(topic)
            else:
                self._failed = True
            return None
        self._answered = True
        return answer


def _code(error: Exception) -> int | None:
    code = getattr(error, "value", None)
    return code if isinstance(code, int) else None


def _explain(error: Exception) -> str:
    if (code := _code(error)) in _PROBLEMS:
        return _PROBLEMS[code]
    cause = _printable(str(error)) or type(error).__name__
    return f"The NVIDIA driver could not be read ({cause}). Check that nvidia-smi works."


def _text(function: Callable[..., str], *args: Any) -> str:
    try:
        return _printable(function(*args))
    except UnicodeDecodeError as error:
        return _printable(error.object.decode(errors="ignore"))


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text)).strip()


def _scaled(value: int | None, per_unit: int = 1) -> float | None:
    return None if value is None else value / per_unit
