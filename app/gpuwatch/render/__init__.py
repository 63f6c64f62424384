"""Figures, tables and plots as text, for the dashboard and the command line alike."""
