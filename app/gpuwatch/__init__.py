"""Measure how a workload scales with threads and processes."""
