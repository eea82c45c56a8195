"""Find CmdStan, or install it from conda-forge into the cache directory."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from gridstan import _CMDSTAN_AT_IMPORT
from gridstan.errors import StanError
from gridstan.stan.processes import run_child, translate_os_errors

CMDSTAN_VERSION = "2.39.0"
# Increment it when the files that `_install_toolchain` or `prepare_toolchain` write change.
BUILD_CONFIG_VERSION = 2
_INSTALLER_SCRIPT = Path(__file__).with_name("conda_install.py")
_MIN_FREE_BYTES = 2.5e9  # The downloads, the unpacked packages and the precompiled header.


@dataclass(frozen=True)
class Toolchain:
    """A CmdStan directory, and whether gridstan installed it.

    The repr is part of the cache key of executables.
    """

    cmdstan: Path
    is_managed: bool

    @property
    def stanc(self) -> Path:
        """The path of the Stan compiler."""
        return self.cmdstan / "bin/stanc"

    @property
    def has_precompiled_header(self) -> bool:
        """Whether builds use clang and the header that `prepare_toolchain` precompiles."""
        return self.is_managed and sys.platform == "linux"

    @property
    def version(self) -> str:
        """The version in CmdStan's makefile, or "0" if it has none."""
        makefile = (self.cmdstan / "makefile").read_text(errors="replace")
        match = re.search(r"CMDSTAN_VERSION := (\S+)", makefile)
        return match[1] if match else "0"

    def is_usable(self) -> bool:
        """Return whether the directory contains a built CmdStan 2.37 or newer."""
        if not (os.access(self.stanc, os.X_OK) and (self.cmdstan / "makefile").is_file()):
            return False
        return [int(part) for part in re.findall(r"\d+", self.version)] >= [2, 37]

    def get_make_environment(self) -> dict[str, str]:
        """Return the complete environment for make.

        An inherited O, STAN or MAKEFLAGS would break the build, and STANCFLAGS would silently
        change the model.
        """
        bin_directory = self.cmdstan.parent
        system_path = os.defpath if self.is_managed else os.environ.get("PATH", os.defpath)
        variables = {
            "PATH": f"{bin_directory}:{system_path}",
            "CMDSTAN": str(self.cmdstan),
            "MAKEFLAGS": "-r",
        }
        # A conda build of CmdStan must be linked by conda's compiler.
        for pattern in ("*-conda-*-c++", "*-apple-*-clang++"):
            for compiler in bin_directory.glob(pattern):
                variables["CXX"] = compiler.name
        return variables


def _get_cache_directory() -> Path:
    directory = os.environ.get("GRIDSTAN_CACHE") or platformdirs.user_cache_dir("gridstan")
    return Path(directory).expanduser().resolve()


def _get_install_prefix() -> Path:
    return _get_cache_directory() / f"cmdstan-{CMDSTAN_VERSION}-{BUILD_CONFIG_VERSION}"


def get_executable_cache_directory() -> Path:
    """Return the directory that has one subdirectory per compiled program."""
    return _get_cache_directory() / "compiled-models"


@contextmanager
def lock_cache(lock_name: str) -> Iterator[None]:
    """Hold the file lock `lock_name` in the cache, and convert an OSError to a `StanError`."""
    directory = _get_cache_directory()
    with translate_os_errors(directory), FileLock(directory / "locks" / lock_name):
        yield


def _find_managed_toolchain() -> Toolchain | None:
    prefix = _get_install_prefix()
    marker = prefix / "complete"
    # The marker contains the path, because a conda prefix is not relocatable.
    if not marker.is_file() or marker.read_bytes() != bytes(prefix):
        return None
    toolchain = Toolchain(prefix / "bin/cmdstan", is_managed=True)
    return toolchain if toolchain.is_usable() else None


def find_toolchain() -> Toolchain | None:
    """Return CMDSTAN as set at import, else the managed toolchain, else CmdStanPy's newest."""
    managed = _find_managed_toolchain()
    # After `cmdstan_model`, a child process inherits the managed toolchain's path in CMDSTAN.
    if _CMDSTAN_AT_IMPORT and not (managed and str(managed.cmdstan) == _CMDSTAN_AT_IMPORT):
        toolchain = Toolchain(Path(_CMDSTAN_AT_IMPORT).expanduser().resolve(), is_managed=False)
        if not toolchain.is_usable():
            raise StanError(
                "CMDSTAN must be the directory of a built CmdStan 2.37 or newer, got "
                f"{_CMDSTAN_AT_IMPORT!r}. Set it before importing gridstan, or unset it to let "
                "gridstan install CmdStan."
            )
        return toolchain
    if managed:
        return managed
    paths = Path.home().glob(".cmdstan/cmdstan-*")
    candidates = filter(Toolchain.is_usable, (Toolchain(path, is_managed=False) for path in paths))
    return max(candidates, key=lambda toolchain: toolchain.version, default=None)


def require_toolchain() -> Toolchain:
    """Return the result of `find_toolchain`, or install the managed toolchain if there is none."""
    if toolchain := find_toolchain():
        return toolchain
    if os.name != "posix":
        raise StanError(
            "CmdStan requires Linux or macOS. On Windows, use WSL, or pass engine='stanli' "
            "(--engine stanli) for a draft that CmdStan has not confirmed."
        )
    with lock_cache("install"):
        return _find_managed_toolchain() or _install_toolchain()


def _install_toolchain() -> Toolchain:
    prefix = _get_install_prefix()
    toolchain = Toolchain(prefix / "bin/cmdstan", is_managed=True)
    shutil.rmtree(prefix, ignore_errors=True)  # A killed installation leaves a partial prefix.
    free_bytes = shutil.disk_usage(prefix.parent).free
    if free_bytes < _MIN_FREE_BYTES:
        raise StanError(
            f"Stan requires {_MIN_FREE_BYTES / 1e9} GB in {prefix.parent}, which has "
            f"{free_bytes / 1e9:.1f} GB free. Free disk space, or set GRIDSTAN_CACHE to a "
            "directory on another disk."
        )
    packages = [f"cmdstan={CMDSTAN_VERSION}"]
    if toolchain.has_precompiled_header:
        packages.append(f"clangxx_linux-{platform.machine().removeprefix('x86_')}=21")
    print(
        f"Stan is set up once: CmdStan {CMDSTAN_VERSION} and clang from conda-forge, "
        f"330 MB to download and 1.8 GB on disk, into {prefix}",
        file=sys.stderr,
    )
    command = [sys.executable, "-P", "-X", "utf8", str(_INSTALLER_SCRIPT), str(prefix), *packages]
    try:
        output = run_child("Downloading Stan", command, os.environ)
        if output is not None:
            reason = " ".join(output.splitlines()[:-1])[:300]  # The last line is the exit status.
            raise StanError(
                f"Stan could not be installed ({reason}). "
                "Connect to the internet and run `gridstan setup`, or set CMDSTAN to an existing "
                "installation. Exact fits, grid fits and engine='stanli' work without CmdStan."
            )
        # The marker is written last, because a partial prefix can pass `is_usable`.
        (prefix / "complete").write_bytes(bytes(prefix))
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise
    return toolchain


def remove_cache() -> list[Path]:
    """Delete only the toolchains and executables of any gridstan version, and return the paths."""
    pattern = r"cmdstan-\d+\.\d+\.\d+-\d+|compiled-models"
    with lock_cache("install"):
        entries = _get_cache_directory().glob("*")
        managed_paths = sorted(path for path in entries if re.fullmatch(pattern, path.name))
        for path in managed_paths:
            shutil.rmtree(path)
    return managed_paths
