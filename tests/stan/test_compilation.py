"""Compilation and its cache under signals, concurrency and file system errors."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from helpers import start_python
from process_helpers import FIT_SCRIPT, assert_signal_stops_descendants
from programs import BIMODAL_PROGRAM

import gridstan as gs
from gridstan.stan import compilation, install

COMPILE_SCRIPT = """import sys
from gridstan.stan import compilation, program
compilation.get_executable(program.read_program(sys.argv[1]))"""


@pytest.fixture
def uncompiled_model():
    """A model with a unique program, whose cache entry is deleted on teardown."""
    model = gs.stan_model(
        f"parameters {{ real x; }} model {{ x ~ std_normal(); }} // {uuid.uuid4()}"
    )
    toolchain = install.require_toolchain()
    compilation.prepare_toolchain(toolchain)
    yield model
    entry = compilation._get_cache_entry(model.program, toolchain, threads=False)
    shutil.rmtree(entry, ignore_errors=True)  # It is absent if compilation failed.


@pytest.mark.stan
def test_concurrent_fits_compile_once_after_terminated_compilations(
    uncompiled_model, tmp_path, capsys
):
    assert_signal_stops_descendants(
        start_python(COMPILE_SCRIPT, uncompiled_model.program.text, TMPDIR=tmp_path),
        "model.hpp",
        signal.SIGINT,
    )
    assert not list(tmp_path.iterdir())
    assert_signal_stops_descendants(
        start_python(COMPILE_SCRIPT, uncompiled_model.program.text, TMPDIR=tmp_path),
        "model.hpp",
        signal.SIGKILL,
    )
    with ThreadPoolExecutor(4) as pool:
        means = {fit["x"].mean() for fit in pool.map(gs.fit_mcmc, [uncompiled_model] * 4)}
    assert len(means) == 1
    assert capsys.readouterr().err.count("\n") == 1  # The timer of a single compilation.


@pytest.mark.stan
def test_file_size_limit_raises_disk_space_error(coin_mcmc_fit, uncompiled_model):
    set_limit = f"import resource; resource.setrlimit({resource.RLIMIT_FSIZE}, (10**5, 10**5)); "
    for process in (
        start_python(set_limit + FIT_SCRIPT),
        start_python(set_limit + COMPILE_SCRIPT, uncompiled_model.program.text),
    ):
        stderr = process.communicate()[1]
        assert "StanError" in stderr
        assert "space" in stderr.split("StanError")[-1]


@pytest.mark.stan
def test_read_only_directories_without_root_capabilities(tmp_path):
    directory = tmp_path / 'Zoë\'s "models" (2) [old]'
    directory.mkdir()
    (directory / "my model.stan").write_text(BIMODAL_PROGRAM)
    directory.chmod(0o555)
    # Without capabilities, file permissions also apply to root.
    drop_capabilities = (
        ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    )
    command = [*drop_capabilities, sys.executable, "-c", COMPILE_SCRIPT, "my model.stan"]
    subprocess.run(command, cwd=directory, check=True)
    assert [path.name for path in directory.iterdir()] == ["my model.stan"]
    environment = {
        **os.environ,
        "GRIDSTAN_CACHE": str(directory),
        "HOME": str(directory),
        "CMDSTAN": "",
    }
    result = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert "Permission denied. Free disk space, or set GRIDSTAN_CACHE" in result.stderr


REDUCE_SUM_PROGRAM = """
functions {
  real part(array[] real y, int first, int last, real mu) { return normal_lpdf(y | mu, 1); }
}
transformed data { array[20000] real y = linspaced_array(20000, 1, 3); }
parameters { real mu; }
model { target += reduce_sum(part, y, 1, mu); }"""


@pytest.mark.stan
def test_threaded_build_runs_reduce_sum_on_two_threads(tmp_path):
    path = compilation.get_executable(gs.stan_model(REDUCE_SUM_PROGRAM).program, threads=True)
    command = [path, "sample", "num_warmup=1000000", "num_threads=2"]
    with psutil.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as chain:
        try:
            deadline = time.monotonic() + 30
            while sum(thread.user_time > 0.05 for thread in chain.threads()) < 2:
                assert time.monotonic() < deadline, "Only one thread used CPU time."
                time.sleep(0.05)
        finally:
            chain.kill()


@pytest.mark.stan
def test_threaded_build_has_separate_cache_entry():
    program = gs.stan_model(REDUCE_SUM_PROGRAM).program
    toolchain = install.require_toolchain()
    serial_entry = compilation._get_cache_entry(program, toolchain, threads=False)
    threaded_entry = compilation._get_cache_entry(program, toolchain, threads=True)
    assert serial_entry != threaded_entry


def fit_included_mean(directory, value):
    """Return the posterior mean. The file names and mtimes do not depend on `value`."""
    (directory / "parts").mkdir(parents=True, exist_ok=True)
    (directory / "a.stan").write_text("parameters { real x; }\nmodel {\n#include parts/b.stan\n}")
    (directory / "parts/b.stan").write_text(f"x ~ normal({value}, 0.01);")
    for path in directory.rglob("*.stan"):
        os.utime(path, (0, 0))
    return gs.fit_mcmc(gs.stan_model(directory / "a.stan"))["x"].mean()


@pytest.mark.stan
def test_changed_include_invalidates_cache(tmp_path):
    assert fit_included_mean(tmp_path, 1) == pytest.approx(1, abs=0.01)
    assert fit_included_mean(tmp_path, 2) == pytest.approx(2, abs=0.01)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.stan", "parts"]


@pytest.mark.stan
def test_moved_program_is_not_recompiled(tmp_path, monkeypatch):
    fit_included_mean(tmp_path / "first", 2)
    monkeypatch.setattr(compilation, "_compile", lambda *_: pytest.fail("Unexpected compilation."))
    assert fit_included_mean(tmp_path / "Zoë's (2), [new]", 2) == pytest.approx(2, abs=0.01)


@pytest.mark.stan
def test_built_in_is_not_recompiled_for_new_prior_and_data(coin_mcmc_fit, monkeypatch):
    monkeypatch.setattr(compilation, "_compile", lambda *_: pytest.fail("Unexpected compilation."))
    assert gs.fit_mcmc(gs.beta_binomial(70, 99, alpha=3 + random.random()))["theta"].mean() > 0.6


@pytest.mark.stan
def test_forbid_compilation_bypasses_cache(coin_model, coin_mcmc_fit, forbid_compilation):
    with pytest.raises(pytest.fail.Exception, match="Unexpected compilation"):
        gs.fit_mcmc(coin_model)


@pytest.mark.stan
def test_cmdstan_only_semantic_error_has_full_message():
    text = BIMODAL_PROGRAM.replace("0.3", "student_t_qf(0.6, 3, 0, 1)")
    full_message = r'(?s)Semantic error in line 3.*"student_t_qf" was supplied.*"student_t_cdf"\?$'
    with pytest.raises(gs.InputError, match=full_message):
        gs.fit_mcmc(gs.stan_model(text))


@pytest.mark.stan
@pytest.mark.parametrize("platform", ["darwin", "linux"])
def test_compilation_error_suggests_xcode_only_on_macos(platform, monkeypatch, tmp_path):
    toolchain = install.require_toolchain()
    monkeypatch.setattr(
        compilation, "run_child", lambda *_: "fatal error: 'stdio.h' file not found"
    )
    with (
        monkeypatch.context() as patch,
        pytest.raises(gs.StanError, match="stdio") as exception_info,
    ):
        patch.setattr(sys, "platform", platform)
        compilation._run_make(toolchain, "Compiling a", tmp_path)
    assert ("`xcode-select --install`" in str(exception_info.value)) == (platform == "darwin")
