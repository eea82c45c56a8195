"""Atomic operations: replace a file, and run a block that a signal cannot interrupt."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType

from gridstan.errors import ParameterError
from gridstan.validation import create_parameter_error

POLL_SECONDS = 0.05  # The maximum delay of a deferred interrupt.


def write_atomically(path: str | os.PathLike[str], content: bytes | memoryview) -> Path:
    """Replace `path`, or the target of that symlink, with `content`, keeping its permissions."""
    if not isinstance(path, str | os.PathLike):
        raise create_parameter_error("path", "be a file path", path)
    path = Path(path).expanduser()
    try:
        target = path.resolve()
        if target.exists() and not target.is_file():
            raise ParameterError("path", f"must be a regular file, got '{path}'.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = target.with_name(f".gridstan-{secrets.token_hex(8)}")
        file = temporary_path.open("xb")
    except OSError as error:
        detail = f"must be writable, got '{path}' ({error.strerror}). Choose another path."
        raise ParameterError("path", detail) from None
    try:
        with file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Otherwise a power failure could leave an empty file.
        temporary_path.replace(target)
    except OSError as error:
        reason = f"{error.strerror}, so nothing was written. Free disk space, or save elsewhere"
        raise OSError(error.errno, reason, str(path)) from None
    finally:
        temporary_path.unlink(missing_ok=True)
    return path


@contextmanager
def defer_signals() -> Iterator[Callable[[], None]]:
    """Defer signal handlers until the block exits, or calls the yielded function.

    Python runs a handler between any two bytecodes of the main thread, so no `try` can cover the
    start of a process, and a second Ctrl-C can abort a `finally`. Every Python handler is
    deferred, since one for SIGTERM or a timer may raise too.
    """
    handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
    pending: list[tuple[int, FrameType | None]] = []

    def deliver_signals() -> None:
        while pending:
            signal_number, frame = pending.pop(0)
            handlers[signal_number](signal_number, frame)

    with ExitStack() as stack:
        stack.callback(deliver_signals)
        if threading.current_thread() is threading.main_thread():  # No other thread gets signals.
            for signal_number in signal.valid_signals():
                handler = signal.getsignal(signal_number)
                if callable(handler):
                    handlers[signal_number] = handler
                    stack.callback(signal.signal, signal_number, handler)
                    signal.signal(signal_number, lambda *arguments: pending.append(arguments))
        yield deliver_signals
