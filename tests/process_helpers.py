"""Signal a process at a chosen stage, and assert that no descendant process survives."""

import signal
import time

import psutil

FIT_SCRIPT = "import gridstan as gs; print(gs.fit_mcmc(gs.beta_binomial(9, 10))['theta'].mean())"


def wait_for_descendant(process, command_substring):
    """Return all descendants, once the command line of one contains `command_substring`."""
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        assert process.poll() is None, process.stderr.read()
        try:
            descendants = psutil.Process(process.pid).children(recursive=True)
            if any(command_substring in " ".join(child.cmdline()) for child in descendants):
                return descendants
        except psutil.Error:
            pass
        time.sleep(0.02)
    raise AssertionError(f"Timed out waiting for a command line with {command_substring!r}.")


def _is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def filter_running(processes):
    return [process for process in processes if _is_running(process)]


def assert_signal_stops_descendants(process, command_substring, signal_number):
    descendants = wait_for_descendant(process, command_substring)
    process.send_signal(signal_number)
    # The benchmark measures the latency. This timeout only has to be shorter than the task.
    try:
        stderr = process.communicate(timeout=8)[1]
    finally:
        process.kill()
    assert signal_number == signal.SIGKILL or "KeyboardInterrupt" in stderr
    deadline = time.monotonic() + 3
    while filter_running(descendants) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not filter_running(descendants)
