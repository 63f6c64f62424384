"""`gpuwatch layers`."""


def layers() -> None:
    """Time a model's embedding, blocks and head, each alone."""
