"""Start, call and reuse the subprocess that runs `stanli_worker.py`.

stanli runs in a subprocess because only the thread that loaded it has an autodiff stack. In the
user's process, a fit from any other thread would crash. One worker stays idle between fits.
"""

import atexit
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gridstan.errors import StanError
from gridstan.stan.processes import get_python_path_environment


class WorkerProcess:
    """A stanli subprocess. It exits when its stdin closes, even if this process is killed."""

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-u", Path(__file__).with_name("stanli_worker.py")],
            # Idle OpenBLAS threads busy-wait.
            env={**os.environ, **get_python_path_environment(), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def call(self, console_path: Path, method_name: str, *arguments: object) -> Any:
        """Call a method of the worker's `Interpreter`, appending its stdout to `console_path`.

        An error in the method is raised as `RuntimeError`, and a dead worker as `StanError`.
        """
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.write(pickle.dumps((method_name, arguments, str(console_path))))
            self.process.stdin.flush()
            reply = pickle.load(self.process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            raise StanError(
                f"Sampling failed because stanli exited with status {self.process.wait()}. "
                "Check the available memory, or use engine='cmdstan'."
            ) from None
        if isinstance(reply, RuntimeError):
            raise reply
        return reply

    def kill(self) -> None:
        """Kill the subprocess and wait for it to exit."""
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        """Kill the subprocess and close its pipes."""
        with suppress(OSError), self.process:  # Popen.__exit__ closes the pipes.
            self.kill()


# Keyed by process ID, because a forked process must not use its parent's worker.
_idle_workers: dict[int, list[WorkerProcess]] = defaultdict(list)


@atexit.register
def _close_idle_workers() -> None:
    for worker in _idle_workers[os.getpid()]:
        worker.close()


@contextmanager
def acquire_worker() -> Iterator[WorkerProcess]:
    """Yield a worker for exclusive use. Afterwards, keep it for reuse unless another is idle."""
    idle_workers = _idle_workers[os.getpid()]
    try:
        worker = idle_workers.pop()  # Atomic, so two threads never get the same worker.
    except IndexError:
        worker = WorkerProcess()
    if worker.process.poll() is not None:  # It exited while idle.
        worker.close()
        worker = WorkerProcess()
    try:
        yield worker
    finally:
        if worker.process.poll() is None and not idle_workers:
            idle_workers.append(worker)
        else:
            worker.close()
