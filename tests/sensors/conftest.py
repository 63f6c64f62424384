import pytest


@pytest.fixture
def tree(tmp_path):
    """Writes files into a folder that stands for "/", and returns that folder."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return write
