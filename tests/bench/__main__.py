"""`make bench`, or `make bench ARGS="accuracy screen"` for some parts. Wants a quiet machine."""

import contextlib
import os
import sys
import tempfile

from tests.bench import accuracy, endings, limits, screen, sweeps

PARTS = {
    "accuracy": accuracy.main,
    "screen": screen.main,
    "endings": endings.main,
    "sweeps": sweeps.main,
    "limits": limits.main,
}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"No part is called {', '.join(unknown)}. The parts are: {', '.join(PARTS)}.")
for name in sys.argv[1:] or PARTS:
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_DATA_HOME"] = folder
        PARTS[name]()
