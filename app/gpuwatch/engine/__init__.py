"""Starts hosts, changes worker counts, and turns samples into events."""
