"""Signals delivered at the critical points of process startup, with trivial child processes."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from helpers import start_python, wait_for_success
from process_helpers import filter_running

from gridstan.atomic import defer_signals
from gridstan.stan import processes


class Interrupt(BaseException):
    """A substitute for KeyboardInterrupt that, if uncaught, fails one test and not the session."""


@pytest.fixture(autouse=True)
def interrupt_handlers():
    def raise_interrupt(signal_number, frame):
        raise Interrupt

    original_handlers = {
        signal_number: signal.signal(signal_number, raise_interrupt)
        for signal_number in (signal.SIGINT, signal.SIGTERM)
    }
    yield
    final_handlers = {
        signal.signal(signal_number, handler)
        for signal_number, handler in original_handlers.items()
    }
    assert final_handlers == {raise_interrupt}


@pytest.fixture
def started_processes(monkeypatch):
    """Every process that the test starts."""
    children = []

    class RecordingPopen(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            children.append(self)

    monkeypatch.setattr(subprocess, "Popen", RecordingPopen)
    yield children
    for child in children:
        child.kill()
        child.wait()


def run_chain(directory):
    command = [sys.executable, "-S", "-c", "import time; time.sleep(20)", directory]
    processes.run_interruptibly(
        lambda: subprocess.run(command), lambda: processes.kill_children(directory)
    )


def interrupt_from_line(step, function):
    """Call `function`, and raise SIGINT before every traced line from index `step` onward.

    Counting begins at the startup of a process or thread, and includes the standard library.
    Return whether the first signal was raised before the wait loop.
    """
    line_count = 0
    has_started = False
    has_waited = False

    def trace_line(frame, event, argument):
        nonlocal line_count, has_started, has_waited
        name = frame.f_code.co_qualname
        has_started = has_started or name in ("Popen._execute_child", "Thread.start")
        if has_started and event == "line":
            line_count += 1
            has_waited = has_waited or (line_count < step and name in ("Popen.communicate", "wait"))
            if line_count >= step:
                signal.raise_signal(signal.SIGINT)  # The first exception disables tracing.
        return trace_line

    original_trace = sys.gettrace()
    sys.settrace(trace_line)
    try:
        with pytest.raises(Interrupt):
            function()
    finally:
        sys.settrace(original_trace)
    return not has_waited


@pytest.mark.slow
def test_interrupt_at_any_startup_line_leaks_no_process(started_processes, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "POLL_SECONDS", 0.001)
    processes.create_progress_bar("", disable=True)  # Starts tqdm's monitor thread.
    initial_threads = set(threading.enumerate())
    descriptor_count = psutil.Process().num_fds()
    for step in itertools.count(1):
        is_before_wait = interrupt_from_line(step, lambda: run_chain(tmp_path))
        assert set(threading.enumerate()) <= initial_threads, step
        assert [child.returncode for child in started_processes] == [-signal.SIGKILL] * step
        if not is_before_wait:
            break
    assert step > 10
    assert psutil.Process().num_fds() <= descriptor_count


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_inside_popen_kills_process_group(signal_number, tmp_path, monkeypatch):
    """The signal arrives before Popen returns, while a grandchild is already running."""
    log = tmp_path / "log"
    descendants = []

    class SignalingPopen(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            while not log.exists():
                assert self.poll() is None
                time.sleep(0.01)
            child = psutil.Process(self.pid)
            descendants.extend([child, *child.children(recursive=True)])
            os.kill(os.getpid(), signal_number)

    monkeypatch.setattr(subprocess, "Popen", SignalingPopen)
    command = ["sh", "-c", 'while :; do : > "$0"; done', str(log)]
    with pytest.raises(Interrupt):
        processes.run_child("Writing", command, os.environ)
    assert not descendants[0].is_running()
    log.unlink()
    time.sleep(0.2)
    assert not log.exists()
    assert len(descendants) == 2
    assert not filter_running(descendants)


def test_deferred_signal_is_delivered_on_exit():
    steps = []
    with pytest.raises(Interrupt), defer_signals():
        signal.raise_signal(signal.SIGINT)
        steps.append("continued")
    assert steps == ["continued"]


def test_non_raising_handler_runs_once_without_canceling():
    calls = []
    original_handler = signal.signal(
        signal.SIGUSR1, lambda signal_number, frame: calls.append(signal_number)
    )
    try:
        command = ["sh", "-c", f"kill -USR1 {os.getpid()}"]
        assert processes.run_child("Signalling", command, os.environ) is None
    finally:
        signal.signal(signal.SIGUSR1, original_handler)
    assert calls == [signal.SIGUSR1]


def test_run_child_in_thread_returns_failure_output():
    command = ["sh", "-c", "echo error text; exit 3"]
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(processes.run_child, "Failing", command, os.environ).result()
    assert output.startswith("error text")
    assert "status 3" in output


@pytest.mark.slow
def test_imports_and_process_utilities_do_not_require_posix():
    code = """
import os, signal
import asyncio, cmdstanpy, filelock, platformdirs, psutil, tqdm  # These detect the platform.
del os.killpg, os.fork, os.setsid, os.getuid, signal.SIGKILL, signal.pthread_sigmask
import sys; sys.modules.update(fcntl=None, resource=None, pwd=None, termios=None)
from gridstan.engines import stanli
from gridstan.stan import compilation, install, processes, worker
with (
    processes.create_temporary_directory() as directory,
    processes.create_progress_bar("Working", total=1) as bar,
):
    bar.update(1)
    print(processes.run_interruptibly(directory.is_dir, print), directory.exists())
print(directory.exists())
"""
    assert wait_for_success(start_python(code))[0].split() == ["True", "True", "False"]
