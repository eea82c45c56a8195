import pytest
from tables import COLUMN_NAMES

from gridstan.readers import read_table


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes text or bytes to a file, and reads its columns as lists."""

    def write_and_read(content, column_names=COLUMN_NAMES, *, file_name="data.csv", **options):
        path = tmp_path / file_name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, column_names, **options)
        return {option: list(values) for option, values in table.columns.items()}

    return write_and_read
