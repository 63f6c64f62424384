"""What several built-in workloads have in common."""
