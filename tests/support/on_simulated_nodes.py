"""The gpuwatch command, with simulated nodes behind `--ray auto`."""

import os
from pathlib import Path

from gpuwatch.engine import gateway_link

GATEWAY = "tests.support.simulated_gateway"
ROOT = str(Path(__file__).parents[2])

if __name__ == "__main__":
    from gpuwatch.cli.main import main

    gateway_link.GATEWAY_MODULE, os.environ["PYTHONPATH"] = GATEWAY, ROOT
    main()
