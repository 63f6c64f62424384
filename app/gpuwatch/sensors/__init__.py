"""Readings of GPUs, CPUs, memory and the scheduler. What cannot be read is None."""
