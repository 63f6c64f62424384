"""Pure functions from measurements to answers."""
