"""Behavior that is specific to stanli. No test is marked `stan`, so none may use CmdStan."""

import re
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from helpers import start_python, wait_for_success
from jupyter_client.manager import start_new_kernel
from model_cases import GROUPED_MODEL
from process_helpers import FIT_SCRIPT, filter_running
from programs import (
    MIXED_TYPES_PROGRAM,
    NORMAL_DATA,
    NORMAL_PROGRAM,
    REJECTING_PROGRAM,
    fit_short_run,
    make_mixed_types_data,
    make_scenario_model,
)

import gridstan as gs
import gridstan.engines.sampler_config

VECTOR_PARAMETER = "parameters { vector[3] x; }"
STANDARD_NORMAL = "parameters { real x; } model { x ~ std_normal(); }"
GLM_TEMPLATE = "model {{ {} ~ bernoulli_logit_glm(rep_matrix(1, {}, {}), 0, x); }}"
SLOW_PROGRAM = """parameters { real x; }
model { if (x < 99) x ~ normal(1e-12 * sum(sin(x + linspaced_vector(20000, 0, 1))), 1); }"""
SLOW_FIT_SCRIPT = f"""
import gridstan as gs
gs.fit_mcmc(gs.stan_model({SLOW_PROGRAM!r}), show_console=True)
"""
STARTUP_ERROR = "Stan failed to initialize"  # From Program.create_startup_error.


@pytest.fixture(autouse=True)
def use_stanli_engine(monkeypatch):
    monkeypatch.setenv("GRIDSTAN_ENGINE", "stanli")


def find_workers(pid=None):
    children = filter_running(psutil.Process(pid).children())
    return [child for child in children if "stanli_worker.py" in child.cmdline()[-1]]


def get_first_draws(model, name, **options):
    """Return each chain's initial value, as the first draw after a negligible step."""
    fit = fit_short_run(model, iterations=1, warmup=0, step_size=1e-12, max_treedepth=1, **options)
    return fit.draws[name][:, 0]


@pytest.mark.slow
def test_fit_installs_nothing_and_imports_no_cmdstan_dependency(tmp_path):
    code = f"""
import sys, gridstan as gs
assert gs.diagnose(gs.fit_mcmc(gs.stan_model({STANDARD_NORMAL!r}), engine="stanli")).ok
forbidden_modules = {{"cmdstanpy", "filelock", "matplotlib", "rattler"}}
print(*forbidden_modules & set(sys.modules), end="")
"""
    process = start_python(code, GRIDSTAN_CACHE=tmp_path, GRIDSTAN_ENGINE="")
    assert wait_for_success(process) == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_demo_runs_without_cmdstan(run_cli, tmp_path, monkeypatch):
    monkeypatch.delenv("GRIDSTAN_ENGINE")
    status, _, _ = run_cli("demo --engine stanli")
    report_html = (tmp_path / "results/report.html").read_text()
    assert status == 0
    assert "by stanli" in report_html
    assert "by CmdStan" not in report_html


@pytest.mark.parametrize(
    "options",
    [
        {"fixed_param": True},
        {"sig_figs": 3},
        {"force_one_process_per_chain": True},
        {"adapt_init_phase": 10},
        {"adapt_metric_window": 10},
        {"adapt_step_size": 10},
        {"step_size": [1, 2, 3, 4]},
        {"chain_ids": 7},
    ],
)
def test_cmdstan_only_option_is_rejected(options):
    (name,) = options
    with pytest.raises(gs.InputError, match=f"^{name} must .*engine='cmdstan'"):
        gs.fit_mcmc(GROUPED_MODEL, **options)


@pytest.mark.parametrize(
    ("program", "data", "reason"),
    [
        ("generated quantities { real y = 1; }", {}, "no parameters"),
        ("parameters { vector[0] x; }", {}, "no parameters"),
        (MIXED_TYPES_PROGRAM, make_mixed_types_data(1), "z is complex"),
        (REJECTING_PROGRAM, {"limit": 1, "fatal": 9}, "FatalError"),
        ("data { tuple(real, int) t; }" + STANDARD_NORMAL, {"t": (1, 2)}, "tuple"),
        ("data { complex z; }" + STANDARD_NORMAL, {"z": 1j}, "omplex"),
    ],
)
def test_unsupported_program_is_rejected(program, data, reason):
    with pytest.raises(gs.InputError, match=f"stanli cannot run .*{reason}.*engine='cmdstan'"):
        gs.fit_mcmc(gs.stan_model(program, data))


@pytest.mark.parametrize(
    ("program", "data", "message"),
    [
        (NORMAL_PROGRAM, {**NORMAL_DATA, "N": 4}, rf"{STARTUP_ERROR}.*name=y.*declared=\(4\)"),
        (
            "data { int<lower=0> N; }" + STANDARD_NORMAL,
            {"N": -1},
            f"{STARTUP_ERROR}.*N is -1, but must",
        ),
        (
            "data { simplex[2] p; }" + STANDARD_NORMAL,
            {"p": [0.5, 0.7]},
            f"{STARTUP_ERROR}.*not a valid simplex",
        ),
        (
            "data { cov_matrix[1] p; }" + STANDARD_NORMAL,
            {"p": [[-1]]},
            f"{STARTUP_ERROR}.*not positive definite",
        ),
        (
            "data { int N; vector[N] p; }" + STANDARD_NORMAL,
            {"N": -1, "p": []},
            f"{STARTUP_ERROR}.*negative",
        ),
        (
            'transformed data { reject("no good"); }' + STANDARD_NORMAL,
            {},
            f"{STARTUP_ERROR}.*no good",
        ),
        (
            "parameters { vector[2] x; } model { x[3] ~ std_normal(); }",
            {},
            f"{STARTUP_ERROR}.*index 3",
        ),
        (VECTOR_PARAMETER + "model { x ~ normal(x[1:2], 1); }", {}, "sizes and indices.*size = 3"),
        (VECTOR_PARAMETER + "model { x + x[1:2] ~ std_normal(); }", {}, "sizes and indices.*Plus"),
        (
            VECTOR_PARAMETER + "generated quantities { real y = x[4]; }",
            {},
            "sizes and indices.*index 4",
        ),
        (
            VECTOR_PARAMETER + GLM_TEMPLATE.format("{0, 1, 1}", 2, 3),
            {},
            "sizes and indices.*does not match matrix",
        ),
        (
            VECTOR_PARAMETER + GLM_TEMPLATE.format("{0, 1}", 2, 4),
            {},
            "sizes and indices.*consistently sized",
        ),
        (VECTOR_PARAMETER + "model { target += sum(pow(x, x[1:2])); }", {}, "sizes and indices"),
        ("parameters { real x; } model { x ~ normal(0, -1); }", {}, "no starting.*Scale"),
    ],
)
def test_invalid_program_or_data_is_not_reported_as_unsupported(program, data, message):
    with pytest.raises(gs.InputError, match=f"(?s){message}"):
        gs.fit_mcmc(gs.stan_model(program, data))


def test_matrix_element_order_is_preserved():
    program = MIXED_TYPES_PROGRAM.replace("complex z = to_complex(1, total);", "")
    program = program.replace("tuple(real, array[2] int) pair = (total, {4, 5});", "")
    model = gs.stan_model(program, make_mixed_types_data(2))
    means = fit_short_run(model)["m"].mean()
    np.testing.assert_allclose(means, [[11, 12, 13], [21, 22, 23]], atol=0.05)
    initial_matrix = np.arange(6.0).reshape(2, 3)
    first_draws = get_first_draws(model, "m", inits={"m": initial_matrix})
    np.testing.assert_allclose(first_draws[0], initial_matrix, atol=1e-6)


def test_parameters_without_inits_are_initialized_randomly():
    model = gs.stan_model(NORMAL_PROGRAM, NORMAL_DATA)
    inits = [{"mu": mu} for mu in range(4)]
    assert get_first_draws(model, "mu", inits=inits) == pytest.approx(range(4), abs=1e-6)
    sigma = get_first_draws(model, "sigma", inits=inits)
    assert len(set(sigma.round(4))) == 4
    assert (abs(np.log(sigma)) < 2).all()


@pytest.mark.parametrize(
    "model", [gs.pooled_beta_binomial([1, 5], 10), gs.pooled_gamma_poisson([1, 5])]
)
def test_built_in_inits_use_model_variable_names(model):
    assert get_first_draws(model, "mean", inits={"mean": 0.25}) == pytest.approx([0.25] * 4)


@pytest.mark.parametrize(
    ("inits", "message"), [({"sigma": -1}, "sigma"), ({"mu": 1e300, "sigma": 1}, "no starting")]
)
def test_infeasible_inits_are_rejected(inits, message):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_mcmc(gs.stan_model(NORMAL_PROGRAM, NORMAL_DATA), inits=inits)


def test_failed_generated_quantities_raise():
    with pytest.raises(gs.InputError, match=r"generated quantities failed.*engine='cmdstan'"):
        gs.fit_mcmc(make_scenario_model("overflow", size=1))


def test_partial_inits_succeed_where_random_initialization_fails():
    model = gs.stan_model("""parameters { real x; real<lower=0> s; vector[0] none; }
    model { x ~ uniform(100, 101); s ~ exponential(1); }""")
    assert get_first_draws(model, "x", inits={"x": 100.5}) == pytest.approx([100.5] * 4)


@pytest.mark.parametrize("show_console", [False, True])
def test_print_follows_show_console(show_console, capfd):
    program = f"""
    transformed data {{ print("first"); }}
    {STANDARD_NORMAL}
    generated quantities {{ print("hello"); }}"""
    fit_short_run(gs.stan_model(program), show_console=show_console)
    stdout, stderr = capfd.readouterr()
    assert stderr == ""
    if show_console:
        assert stdout.count("hello") == 800
        assert stdout.count("first") == 1
    else:
        assert stdout == ""


@pytest.mark.slow
def test_reduce_sum_uses_threads():
    program = """
    functions { real part(array[] real y, int start, int end, real mu) {
      return cauchy_lpdf(y | mu, 1); } }
    data { array[100000] real y; }
    parameters { real mu; } model { target += reduce_sum(part, y, 1, mu); }"""
    model = gs.stan_model(program, {"y": np.linspace(2, 4, 100000)})
    options = {"chains": 1, "iterations": 80, "inits": {"mu": 3}}
    serial_fit = fit_short_run(model, threads_per_chain=1, **options)
    threaded_fit = fit_short_run(model, threads_per_chain=2, **options)
    # A different summation order changes the rounding error.
    assert not np.array_equal(serial_fit.draws["mu"], threaded_fit.draws["mu"])
    assert threaded_fit["mu"].mean() == pytest.approx(3, abs=threaded_fit["mu"].std())


def test_run_exceeding_memory_before_thinning_is_rejected():
    model = gs.stan_model(
        STANDARD_NORMAL + "generated quantities { vector[5000] y = rep_vector(x, 5000); }"
    )
    with pytest.raises(gs.InputError, match="GB of memory"):
        gs.fit_mcmc(model, iterations=10**8, thin=10**6)


def test_concurrent_fits_equal_sequential_fits():
    # Called in-process from another thread, stanli crashes on a correlation matrix.
    model = gs.stan_model("parameters { corr_matrix[2] r; } model { r ~ lkj_corr(4); }")

    def sample_draws(seed):
        return gs.fit_mcmc(model, seed=seed, iterations=3000, adapt_delta=0.95).to_array()

    with ThreadPoolExecutor(2) as pool:
        concurrent_draws = list(pool.map(sample_draws, [1, 2]))
    np.testing.assert_array_equal(concurrent_draws, [sample_draws(1), sample_draws(2)])
    assert len(find_workers()) == 1


def test_every_failing_fit_warns_from_any_thread():
    with pytest.warns(gs.ApproximationWarning) as caught_warnings, ThreadPoolExecutor(3) as pool:
        filters = list(warnings.filters)
        list(pool.map(lambda _: gs.fit_mcmc(GROUPED_MODEL, iterations=100), range(12)))
        assert warnings.filters == filters
    assert len(caught_warnings) == 12


def test_dead_idle_worker_is_replaced():
    expected = fit_short_run(GROUPED_MODEL).to_array()
    (worker,) = find_workers()
    worker.kill()
    while filter_running([worker]) or worker.num_threads() > 1:
        time.sleep(0.01)
    np.testing.assert_array_equal(fit_short_run(GROUPED_MODEL).to_array(), expected)


def test_long_run_shows_progress_and_killed_worker_raises(capsys, monkeypatch):
    monkeypatch.setattr(gridstan.engines.sampler_config, "_PROGRESS_DELAY_SECONDS", 0.01)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    progress_pattern = re.compile(r"Sampling program.* [1-9]\d*/40000")
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(gs.fit_mcmc, gs.stan_model(SLOW_PROGRAM), refresh=10)
        while not (future.done() or progress_pattern.search(capsys.readouterr().err)):
            time.sleep(0.05)
        find_workers()[0].kill()
        with pytest.raises(gs.StanError, match="stanli exited with status -9"):
            future.result()


def test_timeout_kills_worker():
    with pytest.raises(gs.StanError, match="Increase timeout"):
        gs.fit_mcmc(gs.stan_model(SLOW_PROGRAM), timeout=0.2)
    assert not find_workers()


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_worker_exits_with_parent_process(signal_number):
    process = start_python(SLOW_FIT_SCRIPT, PYTHONUNBUFFERED=1)
    assert "Iteration" in process.stdout.readline()
    (worker,) = find_workers(process.pid)
    process.send_signal(signal_number)
    stderr = process.communicate(timeout=8)[1]
    assert signal_number == signal.SIGKILL or "KeyboardInterrupt" in stderr
    deadline = time.monotonic() + 3
    while filter_running([worker]) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not filter_running([worker])


@pytest.mark.slow
def test_notebook_interrupt_kills_worker_and_kernel_survives():
    manager, client = start_new_kernel()
    try:
        client.execute(SLOW_FIT_SCRIPT)
        while "Iteration" not in client.get_iopub_msg(timeout=60)["content"].get("text", ""):
            pass
        manager.interrupt_kernel()
        assert client.get_shell_msg(timeout=8)["content"]["ename"] == "KeyboardInterrupt"
        assert not find_workers(manager.provisioner.pid)
        time.sleep(0.5)  # A kernel drops requests that arrive just after an error.
        assert client.execute_interactive(FIT_SCRIPT, timeout=60)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
