"""Run a program in a real pty, type into it, and see what a person would see."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pyte

KEYS = {
    "enter": "\r", "tab": "\t", "shift+tab": "\x1b[Z", "escape": "\x1b", "space": " ",
    "backspace": "\x7f", "delete": "\x1b[3~", "ctrl+c": "\x03", "ctrl+u": "\x15",
    "up": "\x1b[A", "down": "\x1b[B", "right": "\x1b[C", "left": "\x1b[D",
    "pageup": "\x1b[5~", "pagedown": "\x1b[6~", "home": "\x1b[H", "end": "\x1b[F",
}  # fmt: skip
# Keyboard-protocol and mode queries, which pyte would print as text.
QUERIES = re.compile(rb"\x1b\[[<>=][0-9;]*u|\x1b\[\?[0-9;]*\$p")
UNFINISHED_SEQUENCE = re.compile(rb"\x1b(\[[<>=?]?[0-9;]*\$?)?\Z")
READ_WAIT_S = 0.02


class Screen(pyte.Screen):
    """pyte's cells have no room for "dim", so this screen keeps it in their `blink`."""

    def select_graphic_rendition(self, *attrs: int, **_: bool) -> None:
        swaps = {2: [5], 22: [22, 25], 5: [], 25: []}
        codes, translated = list(attrs or [0]), []
        while codes:
            if codes[0] in (38, 48):  # a colour, whose numbers are not attributes
                length = 5 if codes[1:2] == [2] else 3
                translated += codes[:length]
            else:
                length = 1
                translated += swaps.get(codes[0], codes[:1])
            del codes[:length]
        if translated:
            super().select_graphic_rendition(*translated)


class Terminal:
    """A program on its own pty, with the screen that it has drawn so far.

    `env` is laid over this process's environment. Output is read only while waiting.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        cols: int = 120,
        rows: int = 40,
        env: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
    ) -> None:
        self.screen = Screen(cols, rows)
        self.raw = bytearray()
        self.emulating = True  # a benchmark turns it off, since emulation is slow
        self._stream = pyte.ByteStream(self.screen)
        self._held_back = b""
        master, slave = pty.openpty()
        self._master = os.fdopen(master, "r+b", buffering=0)
        self._slave_path = os.ttyname(slave)
        self.resize(cols, rows)
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        defaults = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LANG": "C.UTF-8"}
        environment = {**inherited, **defaults, **(env or {})}
        for name in ("COLUMNS", "LINES"):  # they would override the pty's size
            environment.pop(name, None)
        try:
            self.process = subprocess.Popen(
                command,
                stdin=slave,
                stdout=slave,
                stderr=slave,
                cwd=cwd,
                env=environment,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        finally:
            os.close(slave)

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.close_terminal()

    @property
    def text(self) -> str:
        return "\n".join(self.screen.display)

    def resize(self, cols: int, rows: int) -> None:
        self.screen.resize(rows, cols)
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))

    def press(self, key: str) -> None:
        """Send a key named in KEYS, or else type the text as it is."""
        self._master.write(KEYS.get(key, key).encode())

    def send_signal(self, number: int) -> None:
        """Signal the program alone, as `kill` does, and not its children."""
        self.process.send_signal(number)

    @property
    def echoes(self) -> bool:
        """As a terminal does unless a full-screen program has it."""
        return bool(termios.tcgetattr(self._master)[3] & termios.ECHO)

    def block_output(self) -> None:
        """Make the program's writes wait, as Ctrl+S or a stuck connection does."""
        slave = os.open(self._slave_path, os.O_WRONLY | os.O_NOCTTY)
        termios.tcflow(slave, termios.TCOOFF)
        os.close(slave)

    def close_terminal(self) -> None:
        """Hang up, as a dropped connection does."""
        self._master.close()

    def until(self, done: Callable[[], bool], timeout: float) -> float | None:
        """Read output until `done()`; return the seconds that took, or None on time-out."""
        start = time.monotonic()
        while not done():
            if time.monotonic() - start > timeout:
                return None
            self._read()
        return time.monotonic() - start

    def until_text(self, wanted: str, timeout: float = 60) -> float | None:
        return self.until(lambda: wanted in self.text, timeout)

    def until_exit(self, timeout: float = 60) -> int | None:
        """Read all that the program writes; return its exit status, or None on time-out."""
        self.until(lambda: self.process.poll() is not None and not self._read(), timeout)
        return self.process.poll()

    def wait(self, seconds: float) -> None:
        self.until(lambda: False, seconds)

    def save_png(self, path: str | Path, scale: int = 1) -> None:
        """Needs the DejaVu fonts (Debian: fonts-dejavu-core)."""
        from tests.support.picture import draw_screen

        draw_screen(self.screen, scale).save(path, optimize=True)

    def _read(self) -> bool:
        try:
            if not select.select([self._master], [], [], READ_WAIT_S)[0]:
                return False
            data = os.read(self._master.fileno(), 1 << 16)
        except (OSError, ValueError):  # the program has closed its end, or we have closed ours
            time.sleep(READ_WAIT_S)
            return False
        self.raw += data
        if not self.emulating:
            return bool(data)
        # A query may be cut in two by a read, and must be whole to be recognized.
        pending = self._held_back + data
        unfinished = UNFINISHED_SEQUENCE.search(pending)
        cut = unfinished.start() if unfinished else len(pending)
        self._held_back = pending[cut:]
        self._stream.feed(QUERIES.sub(b"", pending[:cut]))
        return bool(data)
