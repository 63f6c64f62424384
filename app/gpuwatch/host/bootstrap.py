"""The script that a host runs, on an interpreter that need not have gpuwatch installed.

It makes our two packages importable by location. Putting their folder on the path would also
expose every library beside them, built for another Python.
"""

from __future__ import annotations

import importlib.machinery
import json
import os
import sys

LOCATIONS_VARIABLE = "GPUWATCH_PACKAGES"
TEMPLATE_ARGUMENT = "template"


class _FinderByLocation:
    def __init__(self, folders: dict[str, str]) -> None:
        self._folders = folders

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in self._folders:
            return None
        return importlib.machinery.PathFinder.find_spec(name, [self._folders[name]])


# A workload's own spawned processes run this file too, under the second name.
if __name__ in ("__main__", "__mp_main__"):
    sys.meta_path.insert(0, _FinderByLocation(json.loads(os.environ[LOCATIONS_VARIABLE])))

if __name__ == "__main__":
    from gpuwatch.host.main import main

    main(int(sys.argv[1]), as_template=TEMPLATE_ARGUMENT in sys.argv)
