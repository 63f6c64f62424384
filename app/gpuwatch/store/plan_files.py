"""Saves a plan and its drawing, whole or not at all, and never over someone's other data."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gpuwatch.errors import UsageError
from gpuwatch.records.plans import SavedPlan, load_plan
from gpuwatch.render.plan_dot import DOT_START, plan_dot


class _Output(NamedTuple):
    option: str
    path: Path
    text: str
    is_ours: Callable[[Path], bool]


def write_plan_files(saved: SavedPlan, profile: Path, plan: Path | None, dot: Path | None) -> None:
    outputs = [_Output("-o", plan, saved.to_json(), _is_plan)] if plan else []
    outputs += [_Output("--dot", dot, plan_dot(saved), _is_drawing)] if dot else []
    if plan and dot and _real(plan) == _real(dot):
        raise UsageError(f"-o and --dot both name {dot}. Give each its own file.")
    for output in outputs:
        with _explained(output):
            _check(output, profile)
    # Every draft is written before any takes its place, so that a failure changes nothing.
    drafts: list[tuple[_Output, Path]] = []
    try:
        for number, output in enumerate(outputs):
            with _explained(output):
                if output.path.exists() and not output.path.is_file():  # a pipe, or /dev/null
                    output.path.write_text(output.text, encoding="utf-8")
                    continue
                draft = _real(output.path).with_name(f".gpuwatch-{os.getpid()}-{number}.part")
                with draft.open("x", encoding="utf-8") as file:
                    draft.chmod(0o600)
                    drafts.append((output, draft))
                    file.write(output.text)
                if output.path.exists():
                    shutil.copymode(output.path, draft)
        for output, draft in drafts:
            with _explained(output):
                draft.replace(_real(output.path))
    finally:
        for _, draft in drafts:
            draft.unlink(missing_ok=True)


def _check(output: _Output, profile: Path) -> None:
    option, path, _, is_ours = output
    if path.is_dir():
        raise UsageError(f"{option}: {path} is a folder. Name a file in it.")
    if not path.is_file():
        return
    if profile.exists() and path.samefile(profile):
        raise UsageError(f"{option}: {path} is the profile itself. Give another name.")
    if path.stat().st_size and not is_ours(path):
        raise UsageError(
            f"{option}: {path} exists, and is not what {option} wrote before. "
            "Give another name, or remove it."
        )
    path.open("ab").close()  # renaming would replace even a read-only file


def _is_plan(path: Path) -> bool:
    try:
        load_plan(path)
    except UsageError:
        return False
    return True


def _is_drawing(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(DOT_START)) == DOT_START.encode()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def _explained(output: _Output) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"{output.option}: cannot write {output.path}: {error.strerror}. "
            "Give a file in a folder that exists and that you may write to."
        ) from None
