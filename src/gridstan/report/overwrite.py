"""Overwrite protection: replace only an earlier report and the unedited tables written with it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gridstan.errors import InputError, ParameterError

# The reports of every release start with the first of these, and contain the second.
_DOCTYPE = b"<!doctype html>"
_VERSION_MARKUP = b"<dt>Versions</dt><dd>gridstan "
# A report ends with this comment for each table that was written beside it.
_CHECKSUM_COMMENT = "\n<!-- gridstan table sha256 {} -->"
_LEGACY_MAX_DELAY_SECONDS = 60


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@dataclass(frozen=True)
class PreviousReport:
    """The report that a new one will replace."""

    path: Path
    content: bytes  # Empty if there is none.

    @property
    def checksums(self) -> list[str]:
        """The checksum of each table that was written with this report."""
        pattern = _CHECKSUM_COMMENT.format("([0-9a-f]{64})").encode()
        return [checksum.decode() for checksum in re.findall(pattern, self.content)]

    def _is_legacy_ranking(self, table_path: Path) -> bool:
        """Return whether gridstan 0.3, which recorded no checksum, wrote `table_path`."""
        if self.checksums or b"_ranking.csv</code>" not in self.content:
            return False
        delay_seconds = abs(table_path.stat().st_mtime - self.path.stat().st_mtime)
        has_ranking_header = table_path.read_bytes().startswith(b"group,place,")
        return has_ranking_header and delay_seconds < _LEGACY_MAX_DELAY_SECONDS

    def check_table_replaceable(self, table_path: Path, new_content: bytes) -> None:
        """Raise if `table_path` exists, unless it equals `new_content` or is unedited."""
        if not table_path.exists():
            return
        if table_path.is_file():
            content = table_path.read_bytes()
            is_unedited = _compute_checksum(content) in self.checksums
            if content == new_content or is_unedited or self._is_legacy_ranking(table_path):
                return
        raise InputError(
            f"'{table_path}' was edited or was not written with '{self.path}', and this report "
            "would replace it. Move it, or choose another path."
        )

    def format_checksum_comments(self, new_tables: Mapping[Path, bytes]) -> str:
        """Return the comments that end the new report.

        A report without tables keeps the previous checksums, since those files remain.
        """
        checksums = [*map(_compute_checksum, new_tables.values())] or self.checksums
        return "".join(map(_CHECKSUM_COMMENT.format, checksums))


def read_previous_report(path: Path) -> PreviousReport:
    """Read the report at `path`, which may be missing or empty. Raise for any other file."""
    if not path.exists():
        return PreviousReport(path, b"")
    if path.is_file():
        with path.open("rb") as file:
            content = file.read(len(_DOCTYPE))
            if content == _DOCTYPE:
                content += file.read()
        if not content or _VERSION_MARKUP in content:
            return PreviousReport(path, content)
    raise ParameterError(
        "path",
        f"is '{path}', which exists and is not a gridstan report. Move it, or choose another path.",
    )
