"""Time every function, command and make target at its base size and at ten times that.

Each case runs in a new process, which gives its peak memory. The arguments select cases by a
substring of the name.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
EXIT_FAILED_DIAGNOSTICS = 3
TIMING_FILE = "seconds.json"


class Case(NamedTuple):
    unit: str  # What the size counts. `setup` and `statement` read the size as `n`.
    base_size: int
    setup: str  # Python code, which is not timed.
    statement: str  # Python code in FUNCTION_CASES, and a shell command in COMMAND_CASES.


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float


# Source text, so that only the child process imports these libraries.
PRELUDE = """
import numpy as np, pandas as pd, gridstan as gs
from scipy import stats

rng = np.random.default_rng(5)
coin = gs.beta_binomial(9, 10)

def simulate_rows(row_count):
    trials = rng.integers(5, 500, row_count)
    return rng.binomial(trials, rng.beta(3, 17, row_count)), trials

def create_grouped_model(group_count):
    return gs.beta_binomial(*simulate_rows(group_count), groups=range(group_count))

def create_wide_model(parameter_count):
    source = "data { int n; } parameters { vector[n] x; } model { x ~ std_normal(); }"
    return gs.stan_model(source, {"n": parameter_count})

def sample_coin(iterations):
    return gs.fit_mcmc(coin, iterations=iterations)

def write_csv(row_count):
    successes, trials = simulate_rows(row_count)
    sites = np.array([f"site {index}" for index in range(1000)])
    labels = sites[rng.integers(1000, size=row_count)]
    pd.DataFrame({"y": successes, "n": trials, "g": labels}).to_csv("a.csv", index=False)

def read_columns():
    from pathlib import Path
    from gridstan.readers import read_table
    return read_table(Path("a.csv"), {"successes": "y", "trials": "n", "groups": "g"}).columns

def create_normal_model(observations):
    def compute_log_likelihood(points):
        return stats.norm.logpdf(observations, points["m"][:, None], points["s"][:, None]).sum(1)
    return gs.custom_model({"m": stats.norm(), "s": stats.expon()}, compute_log_likelihood)

def write_program(parameter_count):
    open("m.stan", "w").write(create_wide_model(parameter_count).program.text)
    open("d.json", "w").write('{"n": %d}' % parameter_count)
"""
CHAIN_PLOTS = [
    "trace",
    "histogram",
    "density",
    "density_overlay",
    "autocorrelation",
    "rank",
    "pairs",
    "overview",
]
FIT_GROUPED = "fit = gs.fit_exact(create_grouped_model(n))"
FIT_POOLED = "fit = gs.fit_grid(gs.pooled_beta_binomial(*simulate_rows(n)))"
# The unit, base size and setup of the cases that take an MCMC fit.
COIN_DRAWS = ("iterations", 10_000, "fit = sample_coin(n)")
WIDE_DRAWS = ("parameters", 100, "fit = gs.fit_mcmc(create_wide_model(n), iterations=2000)")
FUNCTION_CASES = {
    "gamma_poisson": Case(
        "rows", 10**6, "y = simulate_rows(n)[0]", "gs.gamma_poisson(y, shape=1, rate=1)"
    ),
    "beta_binomial": Case("rows", 10**6, "y = simulate_rows(n)", "gs.beta_binomial(*y)"),
    "normal_normal": Case(
        "rows",
        10**6,
        "y = simulate_rows(n)[0]",
        "gs.normal_normal(y, sigma=1, prior_mean=0, prior_sd=9)",
    ),
    "normal_mean, summary": Case(
        "rows",
        10**6,
        "y = rng.normal(size=n); labels = rng.integers(2, size=n)",
        "gs.fit_exact(gs.normal_mean(y, groups=labels)).summary()",
    ),
    "a discrete prior, summary": Case(
        "values",
        10**5,
        "prior = pd.Series(1, np.linspace(0, 1, n))",
        "gs.fit_grid(gs.beta_binomial(9, 10, prior=prior)).summary()",
    ),
    "fit_exact, summary": Case(
        "groups", 10_000, "", "gs.fit_exact(create_grouped_model(n)).summary()"
    ),
    "summary with HDI": Case("groups", 10_000, FIT_GROUPED, "fit.summary(interval='hdi')"),
    "fit_grid, automatic": Case("trials", 10**8, "", "gs.fit_grid(gs.beta_binomial(n // 3, n))"),
    "fit_grid, table": Case("points", 10**5, "", "gs.fit_grid(coin, n).table()"),
    "fit_grid by group, summary": Case(
        "groups", 100, "", "gs.fit_grid(create_grouped_model(n)).summary()"
    ),
    "custom_model in 2D": Case(
        "rows", 100, "y = rng.normal(size=n)", "gs.fit_grid(create_normal_model(y))"
    ),
    "pooled by grid, summary": Case(
        "groups", 1000, "", "gs.fit_grid(gs.pooled_beta_binomial(*simulate_rows(n))).summary()"
    ),
    "pooled by MCMC, summary": Case(
        "groups", 1000, "", "gs.fit_mcmc(gs.pooled_beta_binomial(*simulate_rows(n))).summary()"
    ),
    "fit_mcmc": Case("iterations", 10_000, "", "sample_coin(n)"),
    "fit_mcmc, stan_model": Case(
        "parameters", 100, "", "gs.fit_mcmc(create_wide_model(n), iterations=2000)"
    ),
    "summary, to_array, datatree": Case(*WIDE_DRAWS, "fit.summary(), fit.to_array(), fit.datatree"),
    "rhat, neff_ratio, autocorrelation": Case(
        *WIDE_DRAWS, "gs.rhat(fit, 'split'), gs.neff_ratio(fit), gs.autocorrelation(fit)"
    ),
    "diagnose a DataTree": Case(*WIDE_DRAWS, "gs.diagnose(fit.datatree)"),
    "sample": Case("draws", 10**5, "fit = gs.fit_grid(coin)", "fit.sample(n)"),
    "compare": Case(*COIN_DRAWS, "gs.compare(gs.fit_exact(coin), fit)"),
    "contrast": Case(*COIN_DRAWS, "gs.contrast(gs.fit_exact(coin), fit)"),
    "prob_highest": Case("groups", 10, FIT_GROUPED, "gs.prob_highest(fit)"),
    "prob_highest of many": Case("groups", 10_000, FIT_GROUPED, "gs.prob_highest(fit)"),
    "ranks": Case("groups", 1000, FIT_GROUPED, "gs.ranks(fit)"),
    "ranks, pooled": Case("groups", 1000, FIT_POOLED, "gs.ranks(fit)"),
    "overdispersed": Case(
        "rows",
        10**6,
        "y = simulate_rows(n); labels = rng.integers(1000, size=n)",
        "gs.beta_binomial(*y, groups=labels, overdispersed=True)",
    ),
    "beta_prior, gamma_prior": Case(
        "calls", 1, "", "[(gs.beta_prior(.3, .5), gs.gamma_prior(2, 7)) for _ in range(n)]"
    ),
    "a SciPy prior, by grid": Case(
        "trials", 100, "", "gs.fit_grid(gs.beta_binomial(n // 3, n, prior=stats.triang(.5)))"
    ),
    "predict, exact": Case(
        "trials", 10**8, "fit = gs.fit_exact(coin)", "gs.predict(fit, trials=n).interval()"
    ),
    "predict, grid": Case(
        "trials", 10**8, "fit = gs.fit_grid(coin)", "gs.predict(fit, trials=n).interval()"
    ),
    "predict, MCMC": Case(*COIN_DRAWS, "gs.predict(fit, trials=100).interval()"),
    "predict by group": Case("groups", 1000, FIT_GROUPED, "gs.predict(fit, trials=100).interval()"),
    "predict by pooled group": Case(
        "groups", 100, FIT_POOLED, "gs.predict(fit, trials=100).interval()"
    ),
    "hypothesis in a far tail": Case(
        "trials",
        10_000,
        "fit = gs.fit_exact(gs.beta_binomial(n // 3, n))",
        "gs.hypothesis(fit, lower=.9).log_bayes_factor",
    ),
    "log_evidence": Case(
        "rows",
        10**6,
        "fit = gs.fit_exact(gs.beta_binomial(*simulate_rows(n)))",
        "gs.log_evidence(fit)",
    ),
    "derive": Case(*COIN_DRAWS, "gs.derive(fit, x=lambda draws: draws['theta'] ** 2).summary()"),
    "derive by group": Case(
        "groups", 100, FIT_GROUPED, "gs.derive(fit, x=lambda draws: draws['theta'] ** 2).summary()"
    ),
    "save, load": Case(*WIDE_DRAWS, "fit.save('a.nc'); gs.load('a.nc')"),
    "save, load, exact": Case("groups", 10_000, FIT_GROUPED, "fit.save('a.nc'); gs.load('a.nc')"),
    "plots.predictive": Case(
        "rows",
        10**6,
        "fit = gs.fit_exact(gs.beta_binomial(*simulate_rows(n)))",
        "gs.plots.predictive(fit).render_png()",
    ),
    "write_report by group": Case("groups", 10_000, FIT_GROUPED, "gs.write_report('a.html', fit)"),
    "fit_mcmc on stanli": Case(
        "iterations", 10_000, "", "gs.fit_mcmc(coin, iterations=n, engine='stanli')"
    ),
    "stan_model on stanli": Case(
        "parameters", 100, "", "gs.fit_mcmc(create_wide_model(n), iterations=2000, engine='stanli')"
    ),
    "each chain plot, in all": Case(
        *COIN_DRAWS, f"[getattr(gs.plots, name)(fit).render_png() for name in {CHAIN_PLOTS}]"
    ),
    "plots.convergence, trace": Case(
        *WIDE_DRAWS, "gs.plots.convergence(fit).render_png(), gs.plots.trace(fit).render_png()"
    ),
    "plots.grid, update, compare": Case(
        "points",
        10_000,
        "fit = gs.fit_grid(coin, n)",
        "[plot(fit).render_png() for plot in (gs.plots.grid, gs.plots.update, gs.plots.compare)]",
    ),
    "plots.intervals": Case("groups", 10_000, FIT_GROUPED, "gs.plots.intervals(fit).render_png()"),
    "write_report": Case(*WIDE_DRAWS, "gs.write_report('a.html', fit)"),
    "a file to a grouped model": Case(
        "rows", 10**6, "write_csv(n)", "gs.beta_binomial(**read_columns())"
    ),
    "pandas.read_csv on that file": Case("rows", 10**6, "write_csv(n)", "pd.read_csv('a.csv')"),
}
COLUMN_OPTIONS = "--data a.csv --successes y --trials n"
COMMAND_CASES = {
    "gridstan --help": Case("runs", 1, "", "gridstan --help"),
    "beta-binomial, one rate": Case(
        "rows", 10**6, "write_csv(n)", f"gridstan beta-binomial {COLUMN_OPTIONS}"
    ),
    "beta-binomial, 1,000 groups": Case(
        "rows", 10**6, "write_csv(n)", f"gridstan beta-binomial {COLUMN_OPTIONS} --groups g"
    ),
    "beta-binomial, .csv.gz": Case(
        "rows",
        10**6,
        "write_csv(n); import os; os.system('gzip -1 a.csv')",
        "gridstan beta-binomial --data a.csv.gz --successes y --trials n --groups g",
    ),
    "beta-binomial, Parquet": Case(
        "rows",
        10**6,
        "write_csv(n); pd.read_csv('a.csv').to_parquet('a.parquet')",
        "gridstan beta-binomial --data a.parquet --successes y --trials n --groups g",
    ),
    "gamma-poisson --pool": Case(
        "groups",
        1000,
        "write_csv(n)",
        "gridstan gamma-poisson --data a.csv --counts y --exposure n --pool",
    ),
    "normal-normal": Case(
        "rows",
        10**6,
        "write_csv(n)",
        "gridstan normal-normal --data a.csv --observations y --sigma 9 --prior-mean 0 "
        "--prior-sd 99",
    ),
    "normal-mean, 1,000 groups": Case(
        "rows",
        10**6,
        "write_csv(n)",
        "gridstan normal-mean --data a.csv --observations y --groups g",
    ),
    "make gamma-poisson": Case(
        "iterations",
        10_000,
        "",
        f"make -sC {ROOT} gamma-poisson COUNTS=2,8 ITERATIONS=$n OUT=$PWD/out",
    ),
    "make fit": Case(
        "parameters",
        100,
        "write_program(n)",
        f"make -sC {ROOT} fit MODEL=$PWD/m.stan DATA=$PWD/d.json ITERATIONS=2000 OUT=$PWD/out",
    ),
    "diagnose": Case(
        "parameters",
        100,
        "fit = gs.fit_mcmc(create_wide_model(n), iterations=2000); fit.datatree.to_netcdf('a.nc')",
        "gridstan diagnose a.nc",
    ),
}
CASES = FUNCTION_CASES | COMMAND_CASES


def run_case_in_child(name, size):
    """Run the setup of a case. For a function, also time it and write `TIMING_FILE`."""
    warnings.simplefilter("ignore")
    case = CASES[name]
    namespace = {}
    exec(PRELUDE, namespace)
    if name in FUNCTION_CASES:  # A small warm-up call keeps the imports out of the timing.
        exec(f"n = {max(case.base_size // 10, 2)}\n{case.setup}\n{case.statement}", namespace)
    exec(f"n = {size}\n{case.setup}", namespace)
    if name in FUNCTION_CASES:
        start = time.perf_counter()
        exec(case.statement, namespace)
        seconds = time.perf_counter() - start
        Path(TIMING_FILE).write_text(json.dumps(seconds))


def measure_process(command, directory, **environment):
    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    start = time.perf_counter()
    process = subprocess.Popen(
        command,
        cwd=directory,
        env={**os.environ, "PATH": search_path, **environment},
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, EXIT_FAILED_DIAGNOSTICS), command
    return Measurement(time.perf_counter() - start, usage.ru_maxrss / 1024)


def measure_case(name, size):
    with tempfile.TemporaryDirectory() as directory:
        child = measure_process([sys.executable, __file__, "--child", name, str(size)], directory)
        if name in COMMAND_CASES:
            return measure_process(["sh", "-c", CASES[name].statement], directory, n=str(size))
        seconds = json.loads(Path(directory, TIMING_FILE).read_text())
        return Measurement(seconds, child.peak_megabytes)


def format_measurement(measurement):
    time_format = ".2g" if measurement.seconds < 10 else ".0f"
    return f"{measurement.seconds:{time_format}} s, {measurement.peak_megabytes:,.0f} MB"


def measure_interrupt_latency(stage, code, **environment):
    """Send SIGINT a second after `code` prints `stage`, and return the seconds until it exits."""
    restore_handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{restore_handler}; import gridstan as gs, time; {code}"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, env={**os.environ, **environment})
    stderr = b""
    while stage.encode() not in stderr:
        chunk = process.stderr.read1()
        assert chunk, f"The process exited before it printed {stage!r}: {stderr!r}"
        stderr += chunk
    time.sleep(1)
    start = time.perf_counter()
    process.send_signal(signal.SIGINT)
    process.communicate()
    return time.perf_counter() - start


def print_interrupt_latencies():
    fit_code = "gs.fit_mcmc(gs.beta_binomial(1, 2), iterations=10**7, thin=1000)"
    compile_code = "gs.fit_mcmc(gs.stan_model(f'parameters {{ real x; }} // {time.time()}'))"
    latencies = {}
    with tempfile.TemporaryDirectory() as empty_cache:
        for stage in ("Downloading", "Precompiling"):
            latencies[stage] = measure_interrupt_latency(
                stage, fit_code, GRIDSTAN_CACHE=empty_cache
            )
    latencies["Compiling"] = measure_interrupt_latency("Compiling", compile_code)
    latencies["Sampling"] = measure_interrupt_latency("Sampling", fit_code)
    entries = [f"{stage.lower()} {seconds:.2f} s" for stage, seconds in latencies.items()]
    print("\nInterrupts:", ", ".join(entries))


def main(substrings):
    print("| Work | Usual size | At that size | At ten times that |\n|---|---|---|---|")
    for name, case in CASES.items():
        if not substrings or any(substring in name for substring in substrings):
            sizes = (case.base_size, 10 * case.base_size)
            cells = " | ".join(format_measurement(measure_case(name, size)) for size in sizes)
            print(f"| {name} | {case.base_size:,} {case.unit} | {cells} |", flush=True)
    if not substrings or "interrupt" in substrings:
        print_interrupt_latencies()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--child", name, size]:
            run_case_in_child(name, int(size))
        case substrings:
            main(substrings)
