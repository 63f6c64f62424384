"""`gpuwatch open`."""

from __future__ import annotations


def open_session(session: str) -> None:
    """Replay a session in the dashboard, or list past sessions."""
    from gpuwatch.cli.printing import print_result
    from gpuwatch.store.listing import find_session
    from gpuwatch.store.overview import read_overview

    found = read_overview(find_session(session))
    print_result(found.result, found.max_p99_ms, as_json=False, with_plot=True, ascii_only=False)
