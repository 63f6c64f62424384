"""Runs in the workers' interpreter. At import it needs the standard library alone."""
