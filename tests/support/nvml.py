"""A stand-in NVIDIA driver, for running the real pynvml without a card."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("stand_in_nvml.c")


class StandInDriver:
    """Builds the library in `folder`. A subprocess started with `env` loads it as the driver.

    The keys are listed at the top of stand_in_nvml.c, and may be changed while it runs.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._state_file = self.folder / "nvml-state.txt"
        self._log_file = self.folder / "nvml-calls.txt"
        self._state: dict[str, object] = {}
        library = self.folder / "libnvidia-ml.so.1"
        if not library.exists():
            _compile(library)
        self.reset()

    @property
    def env(self) -> dict[str, str]:
        """This process's environment, with the stand-in ahead of any real driver."""
        search_path = filter(None, [str(self.folder), os.environ.get("LD_LIBRARY_PATH")])
        return {
            **os.environ,
            "LD_LIBRARY_PATH": os.pathsep.join(search_path),
            "STAND_IN_NVML": str(self._state_file),
        }

    def set(self, **keys: object) -> None:
        self.update(keys)

    def update(self, keys: Mapping[str, object]) -> None:
        """Change these keys and keep the others. None removes a key."""
        merged = {**self._state, **keys}
        self._state = {key: value for key, value in merged.items() if value is not None}
        # By rename, so that the library never sees half a file.
        draft = self._state_file.with_suffix(".draft")
        draft.write_text("".join(f"{key}={value}\n" for key, value in self._state.items()))
        draft.replace(self._state_file)

    def reset(self) -> None:
        """Go back to one healthy, idle card."""
        self._state = {}
        self.update({})

    def log_calls(self) -> None:
        """Start a new record for `calls`."""
        self._log_file.write_text("")
        self.set(log=self._log_file)

    def calls(self, function: str, gpu: int = 0) -> int:
        """How often an NVML function was called about a card (-1: about none)."""
        return self._log_file.read_text().splitlines().count(f"{function} {gpu}")


def _compile(library: Path) -> None:
    compiler = shutil.which("cc")
    if compiler is None:
        reason = "The stand-in NVIDIA driver needs a C compiler, and there is no `cc` on PATH."
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    subprocess.run([compiler, "-shared", "-fPIC", "-pthread", "-o", library, SOURCE], check=True)
