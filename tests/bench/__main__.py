"""`make bench`, or `make bench ARGS="accuracy screen"` for some parts. Wants a quiet machine."""

import contextlib
import importlib
import os
import sys
import tempfile

PARTS = (
    "accuracy", "screen", "endings", "sweeps", "limits", "faults", "replay", "export", "layers",
    "planner", "ranks", "nodes", "observer", "overhead", "preload",
)  # fmt: skip
# `make bench-cluster` runs the one inside its seal, and the other takes up to an hour.
ONLY_WHEN_NAMED = ("cluster", "memory")

if unknown := set(sys.argv[1:]) - {*PARTS, *ONLY_WHEN_NAMED}:
    known = ", ".join((*PARTS, *ONLY_WHEN_NAMED))
    sys.exit(f"No part is called {', '.join(unknown)}. The parts are: {known}.")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}", flush=True)
    part = importlib.import_module(f"tests.bench.{name}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_DATA_HOME"] = folder
        part.main()
