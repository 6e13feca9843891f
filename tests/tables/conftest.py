import pytest

from clearfit.tables.read import lines


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few hundred rows span many blocks."""
    monkeypatch.setattr(lines, "FIRST_BLOCK_BYTES", 200)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 500)
