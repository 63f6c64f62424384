"""Pictures of a report, from a real browser."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

_OFFLINE = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
)  # fmt: skip


def chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


def browse(html: Path, *flags: str) -> subprocess.CompletedProcess:
    if not (browser := chromium()):
        raise RuntimeError("There is no chromium on PATH.")
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # it will not start otherwise
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [browser, *_OFFLINE, *as_root, f"--user-data-dir={profile}", *flags]
        page = html.absolute().as_uri()
        return subprocess.run([*command, page], capture_output=True, text=True, check=True)


def save_picture(html: Path, png: Path, *, size=(1120, 1500), dark: bool = False) -> None:
    scheme = f"--blink-settings=preferredColorScheme={0 if dark else 1}"
    browse(html, scheme, f"--window-size={size[0]},{size[1]}", f"--screenshot={png.absolute()}")
