import io
import sys
import tracemalloc
from pathlib import Path

import pytest

import gridstan as gs
from gridstan.readers import read_utf8

TEXT = "site,revenue\r\nNorth,1.5\r\nZoë,2.5 €\r\n"
COLUMN_NAMES = {"groups": "site", "observations": "revenue"}


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (TEXT.encode("cp1252"), "Windows-1252"),
        (TEXT.encode("utf-16"), "utf-16"),
        (f"\ufeff{TEXT}".encode("utf-16-be"), "utf-16"),
        (f"\ufeff{TEXT}".encode("utf-16-le"), "utf-16-le"),
        (TEXT.encode("utf-8-sig"), "utf8"),
    ],
)
def test_text_is_decoded_with_the_encoding(read_content, content, encoding):
    expected = {"groups": ["North", "Zoë"], "observations": [1.5, 2.5]}
    assert read_content(content, COLUMN_NAMES, encoding=encoding) == expected


@pytest.mark.parametrize(
    ("content", "encoding", "row_number"),
    [
        (TEXT.encode("cp1252"), "UTF-8", 3),
        (TEXT.encode("utf-16"), "UTF-8", 1),
        (TEXT.encode("utf-16"), "cp1252", 1),
        (TEXT.encode("utf-16")[:-5], "utf-16", 3),
    ],
)
def test_decode_error_names_the_row_and_the_option(read_content, content, encoding, row_number):
    with pytest.raises(gs.InputError, match=f"row {row_number} is not {encoding} .*--encoding"):
        read_content(content, COLUMN_NAMES, encoding=encoding)


def test_transcoding_holds_at_most_two_copies(tmp_path):
    content = b"1,2\n" * 2_000_000
    path = tmp_path / "a.csv"
    path.write_bytes(content)
    tracemalloc.start()
    try:
        assert read_utf8(path, len(content), "UTF-8") == content
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2.1 * len(content)


def test_encoding_applies_to_standard_input_and_is_in_the_report(run_cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é\n2\n8\n".encode("utf-16"))))
    command_line = "gamma-poisson --data - --encoding utf-16 --method exact --counts é"
    status, output, _ = run_cli(command_line)
    assert status == 0
    assert "2 rows of standard input" in output
    assert "--encoding utf-16" in Path("results/report.html").read_text(encoding="utf-8")
