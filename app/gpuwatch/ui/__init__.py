"""The dashboard: draws snapshots and sends commands."""
