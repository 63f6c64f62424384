"""The built-in workloads. Each imports torch inside its function, so listing them is quick."""
