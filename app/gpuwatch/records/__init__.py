"""The frozen values that pass between packages."""
