import pytest

from gpmpc.data.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Writes text or bytes to a file, and reads that as a table."""

    def write_and_read(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read
