import bz2
import gzip
import io
import lzma
import random
import tracemalloc
import zipfile
from compression import zstd
from pathlib import Path

import pytest
from tables import COMMA_CSV, EXPECTED_COLUMNS

import gridstan as gs
from gridstan.readers.source import read_bytes

DATA = COMMA_CSV.encode()
VALID_GZIP = gzip.compress(DATA, mtime=0)
CORRUPT_GZIP = VALID_GZIP[:20] + b"xx" + VALID_GZIP[22:]


def build_zip(data, names=("a.csv",), method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": zstd.compress,
    "zip": build_zip,
}
for_each_suffix = pytest.mark.parametrize("suffix", COMPRESSORS)
for_each_stream_suffix = pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])


@for_each_suffix
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_compressed_text_is_read(read_content, suffix, encoding):
    content = COMPRESSORS[suffix](COMMA_CSV.encode(encoding))
    columns = read_content(content, file_name=f"a.{suffix.upper()}", encoding=encoding)
    assert columns == EXPECTED_COLUMNS


@for_each_suffix
def test_truncated_or_uncompressed_file_is_rejected(read_content, suffix):
    compressed = COMPRESSORS[suffix](DATA)
    for content in [DATA, *(compressed[:length] for length in range(1, len(compressed)))]:
        with pytest.raises(gs.InputError, match="truncated, corrupt or not"):
            read_content(content, file_name=f"a.csv.{suffix}")


@pytest.mark.parametrize("content", [DATA, CORRUPT_GZIP])
def test_corrupt_gzip_file_is_rejected(read_content, content):
    with pytest.raises(gs.InputError, match="corrupt or not gzip"):
        read_content(content, file_name="a.csv.gz")


@for_each_stream_suffix
def test_concatenated_streams_are_read(read_content, suffix):
    content = b"".join(map(COMPRESSORS[suffix], [DATA[:30], b"", DATA[30:]]))
    assert read_content(content, file_name=f"a.CSV.{suffix.upper()}") == EXPECTED_COLUMNS


@for_each_stream_suffix
def test_streams_longer_than_a_chunk_are_read(tmp_path, suffix):
    data = random.Random(1).randbytes(200_000) + bytes(500_000)
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(COMPRESSORS[suffix](data) * 2)
    assert read_bytes(path, 1e7) == data * 2


@for_each_stream_suffix
def test_corrupt_or_truncated_later_stream_is_rejected(read_content, suffix):
    first_stream = COMPRESSORS[suffix](DATA)
    stream = COMPRESSORS[suffix](b"b,7,2.5\n")
    truncated_streams = [stream[:length] for length in range(1, len(stream))]
    for invalid_stream in [b"?" + stream[1:], b"b,7,2.5\n", *truncated_streams]:
        with pytest.raises(gs.InputError, match="truncated, corrupt or not"):
            read_content(first_stream + invalid_stream, file_name=f"a.{suffix}")


@pytest.mark.parametrize("padding_length", [4, 300_000])
def test_xz_stream_padding_is_skipped(read_content, padding_length):
    padding = bytes(padding_length)
    content = lzma.compress(DATA[:30]) + padding + lzma.compress(DATA[30:]) + padding
    assert read_content(content, file_name="a.xz") == EXPECTED_COLUMNS


@pytest.mark.parametrize("suffix", ["gz", "bz2"])
def test_oversized_content_is_rejected_in_constant_memory(tmp_path, suffix):
    path = tmp_path / f"a.csv.{suffix}"
    path.write_bytes(COMPRESSORS[suffix](b"1\n" * 500_000) * 30)
    tracemalloc.start()
    try:
        with pytest.raises(gs.InputError, match="exceeds the limit of 20 MB"):
            read_bytes(path, 2e7)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5e6


@for_each_suffix
def test_limit_applies_to_decompressed_size(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(COMPRESSORS[suffix](bytes(2_000_000)))
    assert read_bytes(path, 2_000_000) == bytes(2_000_000)
    with pytest.raises(gs.InputError, match="exceeds the limit"):
        read_bytes(path, 1_999_999)


@for_each_suffix
def test_stan_data_is_decompressed_and_decoded(run_cli, suffix):
    Path(f"a.json.{suffix}").write_bytes(COMPRESSORS[suffix]('["é"]'.encode("cp1252")))
    command_line = f"stan m.stan --data a.json.{suffix}"
    assert "Set --encoding" in run_cli(command_line)[2]
    # This error is raised after the JSON is parsed, since a list is not an object.
    assert "--data has no names" in run_cli(command_line, "--encoding=cp1252")[2]


def test_zip_directories_and_macos_metadata_are_ignored(read_content):
    content = build_zip(DATA, ["d/", "d/a.csv", "__MACOSX/d/._a.csv"])
    assert read_content(content, file_name="a.zip") == EXPECTED_COLUMNS


def build_encrypted_zip():
    content = bytearray(build_zip(DATA))
    content[content.index(b"PK\x01\x02") + 8] |= 1  # The central directory's encryption flag.
    return content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.zip", build_zip(DATA, ["a.csv", "b.csv"]), "contains 2 files .*a.csv.*b.csv"),
        ("a.zip", build_zip(DATA, []), "contains 0 files"),
        ("a.zip", build_zip(DATA, ["a.xlsx"]), "contains a.xlsx.*Extract it"),
        ("a.zip", build_encrypted_zip(), "is encrypted"),
        ("a.zip", build_zip(DATA, method=zipfile.ZIP_STORED).replace(b"1200", b"1300"), "corrupt"),
        ("a.parquet.gz", gzip.compress(DATA), "contains a.parquet.*Extract it"),
        ("a.TAR.gz", gzip.compress(DATA), "a tar file"),
        ("a.tar", DATA, "a tar archive"),
        ("a.tgz", gzip.compress(DATA), "a tgz archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_archive_is_rejected_with_its_cause(read_content, name, content, message):
    with pytest.raises(gs.InputError, match=message):
        read_content(content, file_name=name)
