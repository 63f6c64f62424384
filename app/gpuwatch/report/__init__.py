"""The HTML page that `gpuwatch report` writes."""
