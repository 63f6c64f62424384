import typing
from pathlib import Path

import pytest

from gpuwatch.errors import UsageError
from gpuwatch.host.api import Worker
from gpuwatch.host.signature import AtLeast, read_signature
from gpuwatch.records.workloads import Parameter


@pytest.fixture(params=["", "from __future__ import annotations\n"], ids=["objects", "strings"])
def read(request):
    def read(arguments):
        names = vars(typing) | {"Path": Path, "Worker": Worker, "AtLeast": AtLeast}
        exec(f"{request.param}def work({arguments}): pass", names)
        return read_signature(names["work"])

    return read


@pytest.mark.parametrize(
    ("argument", "kind", "fields"),
    [
        ("x: int", "int", {"required": True}),
        ("x=True", "bool", {"default": True}),
        ("x: 'float' = 1", "float", {"default": 1}),
        ("x: int | float = 1", "float", {"default": 1}),
        ("x: Optional[int] = 3", "int", {"default": 3, "optional": True}),
        ("x: Optional['int'] = None", "int", {"optional": True}),
        ("x: list[int] | str = None", "str", {"optional": True}),
        ("x: Path = Path('a')", "path", {"default": "a"}),
        ("x: 'OnlyForCheckers' = 2", "int", {"default": 2}),
        ("x: Literal['a'] | Literal[2] = 2", "choice", {"default": 2, "choices": ("a", 2)}),
        ("x: Literal['auto'] | int = 2", "int", {"default": 2, "choices": ("auto",)}),
        (
            "x: Annotated[int, AtLeast(1), 'rows'] | None = None",
            "int",
            {"optional": True, "minimum": 1, "help": "rows"},
        ),
    ],
)
def test_annotations(read, argument, kind, fields):
    assert read(f"worker, {argument}") == ("worker", (Parameter("x", kind, **fields),))


@pytest.mark.parametrize(
    ("arguments", "worker"),
    [
        ("w, n: int = 1", "w"),
        ("w: 'gpuwatch.Worker', n: int = 1", "w"),
        ("n: int, *, w: Worker", "w"),
        ("n: int = 1", None),
        ("*args, n: int = 1, **options", None),
    ],
)
def test_the_worker_is_told_from_the_parameters(read, arguments, worker):
    found, parameters = read(arguments)
    assert (found, [each.name for each in parameters]) == (worker, ["n"])


def test_other_types_keep_their_defaults_or_are_refused(read):
    assert read("worker, a: list[int] = [], b: [int] = (), c=None, d=print") == ("worker", ())
    with pytest.raises(UsageError, match=r"'sizes' of work\(\) has no type"):
        read("worker, sizes: list[int]")
