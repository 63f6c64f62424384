"""`make bench`, or `make bench ARGS="accuracy screen"` for some parts. Wants a quiet machine."""

import contextlib
import importlib
import os
import sys
import tempfile

PARTS = (
    "accuracy", "screen", "endings", "sweeps", "limits", "faults", "replay", "export", "layers",
    "planner", "ranks", "nodes",
)  # fmt: skip
ONLY_WHEN_NAMED = ("cluster",)  # `make bench-cluster` runs it inside its seal

if unknown := set(sys.argv[1:]) - {*PARTS, *ONLY_WHEN_NAMED}:
    sys.exit(f"No part is called {', '.join(unknown)}. The parts are: {', '.join(PARTS)}.")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}", flush=True)
    part = importlib.import_module(f"tests.bench.{name}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_DATA_HOME"] = folder
        part.main()
