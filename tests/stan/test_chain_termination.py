"""Termination of running chains by an interrupt or a kill signal."""

import signal
import threading
import time

import psutil
import pytest
from helpers import start_python
from jupyter_client.manager import start_new_kernel
from process_helpers import (
    FIT_SCRIPT,
    assert_signal_stops_descendants,
    filter_running,
    wait_for_descendant,
)
from programs import FIT_PROGRAM_SCRIPT, SLOW_PROGRAM

import gridstan as gs
from gridstan.stan import compilation


@pytest.mark.stan
def test_interrupt_kills_chains_and_deletes_temporary_files(tmp_path):
    compilation.get_executable(gs.stan_model(SLOW_PROGRAM).program)
    assert_signal_stops_descendants(
        start_python(FIT_PROGRAM_SCRIPT, SLOW_PROGRAM, TMPDIR=tmp_path),
        "num_warmup=5000",
        signal.SIGINT,
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.stan
def test_long_run_shows_progress_and_killed_chain_raises(capsys, monkeypatch):
    model = gs.stan_model(SLOW_PROGRAM)
    compilation.get_executable(model.program)
    monkeypatch.setattr("gridstan.engines.sampler_config._PROGRESS_DELAY_SECONDS", 0.2)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)

    def find_chains():
        return [
            child
            for child in filter_running(psutil.Process().children())
            if "num_warmup=5000" in child.cmdline()
        ]

    def kill_chain_after_progress():
        deadline = time.monotonic() + 120
        while "Sampling program" not in capsys.readouterr().err and time.monotonic() < deadline:
            time.sleep(0.1)
        progress_shown.append(time.monotonic() < deadline)
        find_chains()[0].kill()

    progress_shown = []
    threading.Thread(target=kill_chain_after_progress).start()
    with pytest.raises(gs.StanError, match="killed by signal 9"):
        gs.fit_mcmc(model, chains=1)
    assert progress_shown == [True]
    assert not find_chains()


@pytest.mark.stan
def test_notebook_interrupt_kills_chains_but_not_kernel():
    compilation.get_executable(gs.stan_model(SLOW_PROGRAM).program)
    manager, client = start_new_kernel()
    try:
        client.execute(f"import gridstan as gs; gs.fit_mcmc(gs.stan_model({SLOW_PROGRAM!r}))")
        wait_for_descendant(manager.provisioner.process, "num_warmup=5000")
        manager.interrupt_kernel()
        reply = client.get_shell_msg(timeout=8)
        # On a slow start, the client repeats its kernel_info request and leaves replies queued.
        while reply["msg_type"] == "kernel_info_reply":
            reply = client.get_shell_msg(timeout=8)
        assert reply["content"]["ename"] == "KeyboardInterrupt"
        assert not psutil.Process(manager.provisioner.pid).children()
        time.sleep(0.5)  # A kernel drops requests that arrive just after an error.
        assert client.execute_interactive(FIT_SCRIPT, timeout=60)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
