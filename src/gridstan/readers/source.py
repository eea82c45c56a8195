"""Read the bytes of a file or of standard input, decompressed and within a size limit."""

import io
import sys
import zipfile
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import IO, TYPE_CHECKING

from gridstan.errors import InputError
from gridstan.formatting import format_list

if TYPE_CHECKING:
    from bz2 import BZ2Decompressor
    from lzma import LZMADecompressor

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
# Except for zip, each value is a module of the `compression` package.
_COMPRESSION_BY_SUFFIX = {
    ".gz": "gzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "zstd",
    ".zip": "zip",
}
_UNSUPPORTED_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".tbz2", ".txz", ".tzst", ".7z", ".rar")
_BINARY_SUFFIXES = (
    *PARQUET_SUFFIXES,
    *WORKBOOK_SUFFIXES,
    *_COMPRESSION_BY_SUFFIX,
    *_UNSUPPORTED_ARCHIVE_SUFFIXES,
)
_STANDARD_INPUT = Path("-")
_CHUNK_BYTES = 2**17


def get_source_name(path: Path) -> str:
    """Return the name of `path` for messages."""
    return "standard input" if path == _STANDARD_INPUT else str(path)


def check_size(path: Path, byte_count: int, max_bytes: float) -> None:
    """Raise if `byte_count`, the uncompressed size of `path`, exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise InputError(
            f"--data: {get_source_name(path)} exceeds the limit of {max_bytes / 1e6:,.0f} MB of "
            "uncompressed data. Aggregate its rows by group first."
        )


def read_bytes(path: Path, max_bytes: float) -> bytes:
    """Return the content of `path`, decompressed according to its suffix. `-` is standard input."""
    buffer = io.BytesIO()  # Unlike bytes.join, this does not hold the content twice.
    if path == _STANDARD_INPUT:
        for chunk in _iter_chunks(sys.stdin.buffer):
            buffer.write(chunk)
            check_size(path, buffer.tell(), max_bytes)
        return buffer.getvalue()
    if not path.is_file():
        raise InputError(f"--data: '{path}' is not a file. Check the path.")
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_ARCHIVE_SUFFIXES:
        raise InputError(
            f"--data: {path} is a {suffix[1:]} archive. Extract it, and pass the data file."
        )
    compression = _COMPRESSION_BY_SUFFIX.get(suffix)
    if compression is None:
        check_size(path, path.stat().st_size, max_bytes)
        return path.read_bytes()
    # The first pass only measures, so that an oversized file is rejected in constant memory.
    for byte_count in accumulate(map(len, _iter_decompressed(path, compression))):
        check_size(path, byte_count, max_bytes)
    buffer.writelines(_iter_decompressed(path, compression))
    return buffer.getvalue()


def _iter_chunks(stream: IO[bytes]) -> Iterator[bytes]:
    while chunk := stream.read(_CHUNK_BYTES):
        yield chunk


def _iter_decompressed(path: Path, compression: str) -> Iterator[bytes]:
    """Yield the decompressed chunks of `path`. Decompression errors become `InputError`."""
    with path.open("rb") as file:
        try:
            if compression == "zip":
                yield from _iter_zip_member(path, file)
                return
            _reject_binary_member(path, path.stem)
            # Imported on use, since each of these modules is optional in a Python build.
            module = import_module(f"compression.{compression}")
            if compression == "bz2":
                yield from _iter_concatenated_streams(file, module.BZ2Decompressor)
            elif compression == "lzma":
                yield from _iter_concatenated_streams(file, module.LZMADecompressor, b"\0")
            else:
                with module.open(file) as stream:
                    yield from _iter_chunks(stream)
        except InputError:
            raise
        except (ImportError, RuntimeError) as error:  # RuntimeError: encrypted, or Deflate64.
            raise InputError(
                f"--data: {path} cannot be decompressed ({error}). Extract it first."
            ) from None
        except Exception as error:  # Each decompressor has different error types.
            raise InputError(
                f"--data: {path} is truncated, corrupt or not {compression} ({error}). "
                "Download or compress it again."
            ) from None


def _iter_concatenated_streams(
    file: IO[bytes],
    create_decompressor: Callable[[], BZ2Decompressor | LZMADecompressor],
    padding: bytes = b"",
) -> Iterator[bytes]:
    """Yield the decompressed chunks of all streams in `file`. `padding` may follow any stream.

    `bz2.open` and `lzma.open` treat a later stream with a corrupt start as the end of the file.
    """
    decompressor = create_decompressor()
    for data in _iter_chunks(file):
        while data or not (decompressor.eof or decompressor.needs_input):
            if decompressor.eof:
                data = data.lstrip(padding)
                if not data:
                    break
                decompressor = create_decompressor()
            yield decompressor.decompress(data, _CHUNK_BYTES)
            data = decompressor.unused_data  # Empty until the stream ends.
    if not decompressor.eof:
        raise EOFError("the end-of-stream marker is missing")


def _iter_zip_member(path: Path, file: IO[bytes]) -> Iterator[bytes]:
    """Yield the chunks of the archive's only file, ignoring directories and macOS metadata."""
    with zipfile.ZipFile(file) as archive:
        names = [
            name
            for name in archive.namelist()
            if not (name.endswith("/") or name.startswith("__MACOSX/"))
        ]
        if len(names) != 1:
            raise InputError(
                f"--data: {path} contains {len(names)} files ({format_list(names) or 'empty'}). "
                "Pass a zip archive of one file, or the extracted data file."
            )
        _reject_binary_member(path, names[0])
        with archive.open(names[0]) as stream:
            yield from _iter_chunks(stream)


def _reject_binary_member(path: Path, member_name: str) -> None:
    suffix = Path(member_name).suffix.lower()
    if suffix in _BINARY_SUFFIXES:
        raise InputError(
            f"--data: {path} contains {member_name}, a {suffix[1:]} file and not text. "
            "Extract it, and pass the data file."
        )
