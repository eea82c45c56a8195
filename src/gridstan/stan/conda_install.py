"""Install conda packages: `python conda_install.py PREFIX PACKAGE...`.

This is a script because py-rattler cannot run inside Jupyter's event loop, and sometimes crashes at
interpreter exit. `make` also runs it to install Python, so it must work on Python 3.11 and imports
nothing from gridstan.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install_packages(prefix: Path, packages: list[str], channel: str) -> None:
    """Install `packages` into `prefix`, through a private package cache that is then deleted."""
    download_directory = prefix / "downloads"
    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(cache_dir=download_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        prefix,
        download_directory / "packages",
        show_progress=False,
        # A linker script embeds the prefix in double quotes, but never uses it.
        alternative_target_prefix=str(prefix).replace('"', "_"),
    )
    shutil.rmtree(download_directory)


def main(prefix: str, *packages: str) -> int:
    """Install `packages` into `prefix` from GRIDSTAN_CHANNEL, and return the exit status."""
    channel = os.environ.get("GRIDSTAN_CHANNEL", "conda-forge")
    try:
        asyncio.run(install_packages(Path(prefix).absolute(), list(packages), channel))
    except Exception as error:
        print(f"{channel}: {error}", file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # Skips the interpreter shutdown in which py-rattler crashes.
