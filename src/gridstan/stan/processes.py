"""Run child processes with a progress display, and terminate them on an interrupt."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from tqdm import tqdm

from gridstan.atomic import POLL_SECONDS, defer_signals
from gridstan.errors import StanError

_WORKER_SCRIPT = Path(__file__).with_name("worker.py")


class _ProgressBar(tqdm):  # type: ignore[misc]
    """A subclass of tqdm, so that `set_lock` does not affect the bars of other libraries."""


# tqdm's default lock would start multiprocessing's resource tracker, a process that outlives a fit.
_ProgressBar.set_lock(threading.RLock())


def create_progress_bar(label: str, **options: object) -> Any:
    """Return a tqdm bar on stderr, which refreshes only every 10 s if stderr is redirected."""
    is_interactive = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    refresh_seconds = 0.5 if is_interactive else 10
    return _ProgressBar(desc=label, mininterval=refresh_seconds, miniters=0, **options)


@contextmanager
def translate_os_errors(directory: Path | str) -> Iterator[None]:
    """Convert an OSError, as from a full or read-only `directory`, to a `StanError`."""
    try:
        yield
    except OSError as error:
        raise StanError(
            f"Stan cannot use {directory}: {error.strerror or error}. Free disk space, or set "
            "GRIDSTAN_CACHE and TMPDIR to writable directories."
        ) from error


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private directory in `parent` (default: the system's), and delete it on exit."""
    with (
        translate_os_errors(parent or "the temporary directory"),
        tempfile.TemporaryDirectory("", "gridstan-", parent, ignore_cleanup_errors=True) as name,
    ):
        yield Path(name).resolve()


def run_interruptibly[T](
    task: Callable[[], T], cancel: Callable[[], object], poll: Callable[[], object] = lambda: None
) -> T:
    """Run `task` in a thread while the calling thread handles signals and calls `poll`.

    On an interrupt, or if `poll` raises, `cancel` is called repeatedly until `task` returns.
    """
    with defer_signals() as deliver_signals, ThreadPoolExecutor(1) as pool:
        future = pool.submit(task)
        try:
            while not wait([future], POLL_SECONDS).done:
                deliver_signals()
                poll()
        finally:
            while not future.done():  # Queued chains start when the running ones are killed.
                cancel()
                wait([future], POLL_SECONDS)
    return future.result()


def kill_children(directory: Path) -> None:
    """Kill the direct child processes whose command line contains the name of `directory`."""
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(directory.name in argument for argument in child.cmdline()):
                child.kill()


def get_python_path_environment() -> dict[str, str]:
    """Return the environment variable that passes `sys.path` to a child interpreter."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def run_child(label: str, command: list[str], environment: Mapping[str, str]) -> str | None:
    """Run `command`, show `label` with the elapsed time, and return the output only on failure.

    The worker kills its process group when its stdin receives a byte (on an interrupt) or is
    closed (when this process dies).
    """
    read_descriptor, write_descriptor = os.pipe()
    with (
        os.fdopen(read_descriptor, "rb") as child_stdin,
        os.fdopen(write_descriptor, "wb", buffering=0) as cancel_pipe,
        create_progress_bar(label, bar_format="{desc} {elapsed_s:.0f} s") as timer,
    ):
        run_worker = partial(
            subprocess.run,
            [sys.executable, "-P", "-X", "utf8", str(_WORKER_SCRIPT), *command],
            env={**environment, **get_python_path_environment()},
            stdin=child_stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        result = run_interruptibly(
            run_worker, lambda: cancel_pipe.write(b"."), lambda: timer.update(0)
        )
    return result.stdout.strip() if result.returncode else None
