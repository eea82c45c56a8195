"""Decode a source with the encoding that the user names."""

import re
from pathlib import Path

from gridstan.errors import InputError
from gridstan.readers.source import get_source_name, read_bytes


def read_utf8(path: Path, max_bytes: float, encoding: str) -> bytes:
    """Return the text of `path`, decoded with `encoding`, as UTF-8 without a byte order mark."""
    try:
        # The source bytes are not bound to a name, so they are freed before `text` is encoded.
        text = read_bytes(path, max_bytes).decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        valid_prefix = error.object[: error.start].decode(encoding, "replace")
    else:
        if "\0" not in text:  # NUL decodes, but occurs only in binary data or UTF-16/32 bytes.
            return text.encode()
        valid_prefix = text.partition("\0")[0]
    row_number = len(re.findall("\r\n?|\n", valid_prefix)) + 1
    raise create_decode_error(f"{get_source_name(path)}, row {row_number}", encoding)


def create_decode_error(location: str, encoding: str) -> InputError:
    """Create the error for bytes at `location` that are invalid in `encoding`."""
    return InputError(
        f"{location} is not {encoding} text. Set --encoding to the file's encoding, "
        "such as windows-1252 or utf-16."
    )
