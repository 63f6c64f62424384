"""A workload whose workers keep their own count of steps, a byte each in a file of their own."""

import os
import time

import gpuwatch


@gpuwatch.workload
def counted(worker):
    name = f"steps-{os.getpid()}-{worker.index}-{time.monotonic_ns()}"
    file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def step():
        time.sleep(0.01)
        os.write(file, b".")

    yield step
    os.close(file)
