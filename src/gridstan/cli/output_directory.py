"""Write results to the output directory, replacing only the files of the previous run.

The manifest is a JSON list of [file name, SHA-256 digest] pairs. A file is *managed* if its name
and its current digest are in the manifest. No other file is overwritten or deleted.
"""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from filelock import FileLock

from gridstan.errors import InputError

# The bytes of a file, or a function that writes the file to a path.
type FileContent = bytes | Callable[[Path], object]

_MANIFEST_NAME = ".gridstan.json"
_LOCK_NAME = ".gridstan.lock"
_STAGING_PREFIX = ".gridstan-"


def check_writable(
    directory: Path, names: Collection[str], inputs: Collection[Path] = ()
) -> dict[str, str]:
    """Raise unless the files `names` can be written, and return the managed files' digests.

    A name conflicts if it is one of `inputs`, or if it exists and is not managed.
    """
    try:
        existing_ancestor = next(path for path in (directory, *directory.parents) if path.exists())
        tempfile.TemporaryFile(dir=existing_ancestor).close()
    except OSError as error:
        raise InputError(
            f"--out must be a writable directory, got '{directory}' ({error.strerror}). "
            "Choose another directory."
        ) from None
    managed_digests = _find_managed_files(directory)
    for name in names:
        path = directory / name
        is_input = path.resolve() in map(Path.resolve, inputs)
        if is_input or (path.exists() and name not in managed_digests):
            raise InputError(
                f"--out is '{directory}', where {name} is an input, was modified, or was not "
                "written by gridstan. Move that file, or choose another directory."
            )
    return managed_digests


def replace_results(
    directory: Path, files: Mapping[str, FileContent], inputs: Collection[Path] = ()
) -> None:
    """Replace the managed files with `files`, but keep those that are among `inputs`.

    All files are staged first, so that a failed write leaves the previous results intact.
    """
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / _LOCK_NAME):
        _remove_stale_staging(directory)
        with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=directory) as staging_name:
            staging = Path(staging_name)
            for name, content in files.items():
                if callable(content):
                    content(staging / name)
                else:
                    (staging / name).write_bytes(content)
            _commit_staged_files(staging, files, inputs)


def remove_results(directory: Path) -> None:
    """Delete the managed files, the manifest and the lock, and then `directory` if it is empty."""
    if (directory / _MANIFEST_NAME).exists() or (directory / _LOCK_NAME).exists():
        with FileLock(directory / _LOCK_NAME):
            _remove_stale_staging(directory)
        for name in [*_find_managed_files(directory), _MANIFEST_NAME, _LOCK_NAME]:
            (directory / name).unlink(missing_ok=True)
        if not any(directory.iterdir()):
            directory.rmdir()


def _compute_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find_managed_files(directory: Path) -> dict[str, str]:
    """Return the digest of each managed file, by name. An invalid manifest lists no files."""
    try:
        manifest = json.loads((directory / _MANIFEST_NAME).read_bytes())
        entries = {(name, digest) for name, digest in manifest}
    except FileNotFoundError, ValueError, TypeError:
        return {}
    names = {name for name, _ in entries}
    current_entries = [
        (path.name, _compute_digest(path))
        for path in directory.iterdir()
        if path.name in names and path.is_file()
    ]
    return dict(entry for entry in current_entries if entry in entries)


def _remove_stale_staging(directory: Path) -> None:
    """Delete the staging directories of killed runs. The caller must hold the lock."""
    for path in directory.glob(f"{_STAGING_PREFIX}????????"):  # tempfile adds eight characters.
        shutil.rmtree(path, ignore_errors=True)


def _write_manifest(staging: Path, entries: list[tuple[str, str]]) -> None:
    """Atomically replace the manifest in the parent of `staging`."""
    path = staging / _MANIFEST_NAME
    path.write_text(json.dumps(entries))
    path.replace(staging.parent / _MANIFEST_NAME)


def _commit_staged_files(staging: Path, names: Collection[str], inputs: Collection[Path]) -> None:
    """Move the files `names` from `staging` to its parent, and delete obsolete managed files."""
    directory = staging.parent
    new_digests = {name: _compute_digest(staging / name) for name in names}
    old_digests = check_writable(directory, names, inputs)
    # List both versions, so that every file stays managed if the process is killed below.
    _write_manifest(staging, [*old_digests.items(), *new_digests.items()])
    input_entries = []
    for name, digest in old_digests.items():
        path = directory / name
        if path.resolve() in map(Path.resolve, inputs):
            input_entries.append((name, digest))
        elif name not in names:
            path.unlink()
    for name in names:
        target = (directory / name).resolve()
        if target.exists():
            shutil.copymode(target, staging / name)
        shutil.move(staging / name, target)
    _write_manifest(staging, [*input_entries, *new_digests.items()])
