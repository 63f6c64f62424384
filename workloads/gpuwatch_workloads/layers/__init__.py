"""The side of `gpuwatch layers` that runs in hosts, with torch."""
