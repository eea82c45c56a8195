import pytest

import gridstan as gs
from gridstan.atomic import write_atomically


def test_write_replaces_file_and_leaves_no_temporary_file(tmp_path):
    write_atomically(tmp_path / "new/a.txt", b"old")
    path = write_atomically(tmp_path / "new/a.txt", b"new")
    assert path.read_text() == "new"
    assert list(path.parent.iterdir()) == [path]


def test_directory_path_is_rejected(tmp_path):
    with pytest.raises(gs.InputError, match="path must be a regular file"):
        write_atomically(tmp_path, b"text")
