"""Time gridstan and its peers in alternation, after checking that their results agree.

`make bench` runs this. The arguments select groups of benchmarks. A *runner* is gridstan on one
engine, or a peer. Each peer has a separate virtual environment in build/bench.
"""

import contextlib
import json
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from gridstan.stan import conda_install
from gridstan.stan.install import CMDSTAN_VERSION, Toolchain

BENCHMARK_DIRECTORY = Path(__file__).parent.resolve()
ROOT = BENCHMARK_DIRECTORY.parents[1]
BUILD_DIRECTORY = ROOT / "build" / "bench"
REQUIREMENTS = {
    # Without the dev extra, as `make` installs it: dependencies import some test tools if present.
    "gridstan": ["-e", f"{ROOT}[stanli]"],
    "cmdstanpy": ["cmdstanpy", "arviz-base", "arviz-stats[xarray]", "arviz-plots[matplotlib]"],
    "nutpie": ["pymc", "nutpie", "numpy<2.5"],
    "bayesian_testing": ["bayesian-testing"],
    "numpyro": ["numpyro", "scipy"],
    "stanli": [f"stanli=={metadata.version('stanli')}"],
}
MAX_RESULT_RATIO = 1.03

ON_CMDSTAN = "gridstan"
ON_STANLI = "gridstan-stanli"
GRIDSTAN_RUNNERS = (ON_CMDSTAN, ON_STANLI)
STAN_PEERS = "cmdstanpy stanli"


class Benchmark(NamedTuple):
    group: str
    description: str
    # A function of peers/with_*.py and its arguments. In the group "process", a task of
    # `time_new_process`.
    task: str
    peers: str  # Separated by spaces.
    repeat_count: int
    warm_up: bool = True  # Whether an untimed run comes first.
    gridstan_runners: tuple[str, ...] = GRIDSTAN_RUNNERS


class Measurement(NamedTuple):
    seconds: float
    result: float  # Compared between runners. It is 1 if the task computes nothing.


def create_compile_benchmark(subject, program, peers):
    task = f"compile_edited {program}"
    return Benchmark(
        "compile",
        f"Compiling {subject}",
        task,
        peers,
        3,
        warm_up=False,
        gridstan_runners=(ON_CMDSTAN,),
    )


def create_edit_benchmark(subject, arguments):
    description = f"From an edit to a judged fit: {subject}"
    return Benchmark("edit", description, f"fit_edited {arguments}", STAN_PEERS, 2, warm_up=False)


def create_sampling_benchmark(subject, arguments):
    description = f"{subject}, per 1,000 effective draws"
    return Benchmark("heavy", description, f"fit_heavy {arguments}", STAN_PEERS, 2)


def create_startup_benchmark(description, task, peers=""):
    return Benchmark("process", description, task, peers, 7, gridstan_runners=(ON_CMDSTAN,))


BENCHMARKS = [
    Benchmark(
        "fit",
        "A default fit with diagnostics, warm",
        "fit_poisson",
        f"{STAN_PEERS} rstan nutpie numpyro",
        15,
    ),
    Benchmark(
        "decision",
        "100 two-arm decisions",
        "compare_arms",
        "bayesian_testing",
        15,
        gridstan_runners=(ON_CMDSTAN,),
    ),
    Benchmark("counts", "100,000 counts", "fit_counts", STAN_PEERS, 1),
    Benchmark("counts", "Ten million counts", "fit_tiled_counts", "", 5),
    create_edit_benchmark("one parameter", "binomial theta"),
    create_edit_benchmark("eight schools", "schools tau"),
    create_compile_benchmark("an edited one-parameter model", "binomial", "cmdstanpy rstan"),
    create_compile_benchmark("an edited regression", "regression", "cmdstanpy"),
    create_compile_benchmark("edited eight schools", "schools", "cmdstanpy"),
    Benchmark(
        "cold",
        "Both reference models from nothing compiled",
        "fit_with_cold_cache",
        f"{STAN_PEERS} rstan",
        1,
        warm_up=False,
    ),
    create_sampling_benchmark("A linear regression", "regression sigma"),
    create_sampling_benchmark("A multilevel logistic model", "logistic s"),
    create_sampling_benchmark("A Gaussian process", "gaussian_process rho"),
    create_sampling_benchmark("A mixture", "mixture p"),
    create_sampling_benchmark("A time series", "arma sigma"),
    Benchmark(
        "pooled",
        "1,000 pooled groups, per 1,000 effective draws",
        "fit_pooled",
        f"{STAN_PEERS} nutpie",
        1,
    ),
    Benchmark(
        "pooled",
        "The same, with draws of every group",
        "fit_pooled draw_groups",
        f"{STAN_PEERS} nutpie",
        1,
        warm_up=False,
    ),
    Benchmark("process", "The whole reference analysis, new process", "analysis", "cmdstanpy", 5),
    Benchmark("process", "A first MCMC fit with diagnostics, new process", "mcmc", "stanli", 7),
    create_startup_benchmark("Importing", "import", STAN_PEERS),
    create_startup_benchmark("A first exact summary, new process", "exact"),
    create_startup_benchmark("A first grid summary, new process", "grid"),
    Benchmark("clone", "From a bare clone to the report, by `make`", "", "", 1, warm_up=False),
]

SUMMARY_TEMPLATE = "import gridstan as gs; gs.fit_{}(gs.beta_binomial(9, 10)).summary()"
STANLI_FIT_CODE = (
    "import stanli; model = stanli.Model('binomial.stan', {'N': 10, 'y': 9}); "
    "fit = model.sample(warmup=5000, samples=5000, refresh=0); fit.diagnose(); fit.summary()"
)
# The interpreter's arguments, by library and task.
PROCESS_ARGUMENTS = {
    ("gridstan", "analysis"): ["-m", "gridstan", "demo"],
    ("gridstan", "import"): ["-c", "import gridstan"],
    ("gridstan", "exact"): ["-c", SUMMARY_TEMPLATE.format("exact")],
    ("gridstan", "grid"): ["-c", SUMMARY_TEMPLATE.format("grid")],
    ("gridstan", "mcmc"): ["-c", SUMMARY_TEMPLATE.format("mcmc")],
    ("cmdstanpy", "analysis"): [BENCHMARK_DIRECTORY / "peers/reference_script.py"],
    ("cmdstanpy", "import"): ["-c", "import cmdstanpy, arviz_stats, arviz_plots"],
    ("stanli", "import"): ["-c", "import stanli"],
    ("stanli", "mcmc"): ["-c", STANLI_FIT_CODE],
}


def get_library(runner):
    return runner.split("-")[0]


@cache
def prepare_interpreter(library):
    """Return the Python of the library's environment. gridstan's is recreated in every session."""
    venv = BUILD_DIRECTORY / library
    python = venv / "bin/python"
    if library == "gridstan" or not (venv / "ready").exists():
        uv = Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, venv], check=True)
        flags = ["-q", "--system-certs", "--compile-bytecode", "-p", python]
        subprocess.run([uv, "pip", "install", *flags, *REQUIREMENTS[library]], check=True)
        (venv / "ready").touch()
    return python


@cache
def prepare_environment(runner):
    """Return the environment variables. For CmdStanPy, first install an unmodified CmdStan."""
    if runner != "cmdstanpy":
        return {
            **os.environ,
            "GRIDSTAN_CACHE": str(BUILD_DIRECTORY / "cache"),
            "GRIDSTAN_ENGINE": "stanli" if runner == ON_STANLI else "cmdstan",
            "CMDSTAN": "",
        }
    prefix = BUILD_DIRECTORY / "cmdstan-as-shipped"
    if not (prefix / "ready").exists():
        installer = [sys.executable, "-P", conda_install.__file__]
        subprocess.run([*installer, prefix, f"cmdstan={CMDSTAN_VERSION}"], check=True)
        (prefix / "ready").touch()
    toolchain = Toolchain(prefix / "bin/cmdstan", is_managed=False)
    return {**os.environ, **toolchain.get_make_environment(), "MAKEFLAGS": ""}


@cache
def open_log(runner):
    return (BUILD_DIRECTORY / f"{runner}.log").open("w")


@cache
def start_worker(runner):
    library = get_library(runner)
    if library == "rstan":
        command = ["Rscript", BENCHMARK_DIRECTORY / "peers/with_rstan.R"]
    else:
        command = [prepare_interpreter(library), BENCHMARK_DIRECTORY / f"peers/with_{library}.py"]
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=open_log(runner),
        env=prepare_environment(runner),
        text=True,
        bufsize=1,
    )


def parse_lambda_mean(stdout):
    """Return the MCMC mean of lambda from the output of the reference analysis."""
    return float(re.search(r"lambda(?: exact.*\n)? +mcmc +(\S+)", stdout)[1])


def time_command(runner, command, directory, environment):
    """Return the seconds and the standard output of `command`."""
    log = open_log(runner)
    start = time.perf_counter()
    stdout = subprocess.check_output(command, cwd=directory, env=environment, stderr=log, text=True)
    return time.perf_counter() - start, stdout


def time_new_process(runner, task):
    directory = BUILD_DIRECTORY / "work"
    if not directory.exists():
        shutil.copytree(BENCHMARK_DIRECTORY / "programs", directory)
    library = get_library(runner)
    command = [prepare_interpreter(library), *PROCESS_ARGUMENTS[library, task]]
    seconds, stdout = time_command(runner, command, directory, prepare_environment(runner))
    return Measurement(seconds, parse_lambda_mean(stdout) if task == "analysis" else 1)


def time_fresh_clone(runner):
    """Time `make` in a new clone with empty caches, so that every download is included."""
    with tempfile.TemporaryDirectory(dir=BUILD_DIRECTORY) as directory:
        subprocess.run(["git", "clone", "-q", ROOT, "clone"], cwd=directory, check=True)
        environment = {**prepare_environment(runner), "MAKEFLAGS": ""}
        for name in ("GRIDSTAN_CACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR"):
            environment[name] = f"{directory}/{name}"
        engine = environment.pop("GRIDSTAN_ENGINE")
        command = ["make", f"PYTHON={sys.executable}", f"ENGINE={engine}"]
        seconds, stdout = time_command(runner, command, f"{directory}/clone", environment)
    return Measurement(seconds, parse_lambda_mean(stdout))


def time_worker_task(runner, task):
    """Time `task` in the runner's worker; per 1,000 effective draws if the task returns an ESS."""
    worker = start_worker(runner)
    print(task, file=worker.stdin)
    seconds, result, *ess = json.loads(worker.stdout.readline())
    if ess:
        seconds /= ess[0] / 1000
    return Measurement(seconds, result)


def measure_once(runner, benchmark):
    if benchmark.group == "clone":
        return time_fresh_clone(runner)
    if benchmark.group == "process":
        return time_new_process(runner, benchmark.task)
    return time_worker_task(runner, benchmark.task)


def measure_medians(benchmark):
    """Return the median seconds by runner. A peer that cannot run is omitted."""
    first_runs = {runner: measure_once(runner, benchmark) for runner in benchmark.gridstan_runners}
    for peer in benchmark.peers.split():
        with contextlib.suppress(OSError, ValueError, subprocess.CalledProcessError):
            first_runs[peer] = measure_once(peer, benchmark)
    results = {runner: run.result for runner, run in first_runs.items()}
    if max(results.values()) > MAX_RESULT_RATIO * min(results.values()):
        sys.exit(f"{benchmark.description}: the results differ: {results}")

    timings = {runner: [run.seconds] for runner, run in first_runs.items()}
    warm_up_count = int(benchmark.warm_up)
    for _ in range(warm_up_count + benchmark.repeat_count - 1):
        for runner, seconds in timings.items():
            seconds.append(measure_once(runner, benchmark).seconds)
    return {
        runner: statistics.median(seconds[warm_up_count:]) for runner, seconds in timings.items()
    }


def format_row(benchmark, medians):
    """Format a Markdown row. Each peer's time is followed by its ratios to gridstan's times."""
    cells = [f"{medians[runner]:.3g} s" if runner in medians else "" for runner in GRIDSTAN_RUNNERS]
    peer_timings = []
    missing_peers = []
    for peer in benchmark.peers.split():
        if peer not in medians:
            missing_peers.append(f"{peer} missing")
            continue
        ratios = ", ".join(
            f"{medians[peer] / medians[runner]:.3g}×" for runner in benchmark.gridstan_runners
        )
        peer_timings.append(f"{peer} {medians[peer]:.3g} s (**{ratios}**)")
    cells.append("; ".join(peer_timings + missing_peers))
    return f"| {benchmark.description} | {' | '.join(cells)} |"


def main():
    known_groups = list(dict.fromkeys(benchmark.group for benchmark in BENCHMARKS))
    groups = sys.argv[1:] or known_groups
    if unknown_groups := set(groups) - set(known_groups):
        sys.exit(f"ROWS must be among {known_groups}, got {unknown_groups}.")
    BUILD_DIRECTORY.mkdir(parents=True, exist_ok=True)
    print(
        f"{os.process_cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    )
    print(f"If a peer is missing, see its log in {BUILD_DIRECTORY}.\n")
    print("| Work | On CmdStan | On stanli | Peers |\n|---|---|---|---|")
    time_worker_task(ON_CMDSTAN, "fit_poisson")  # Installs Stan, which only "clone" should time.
    for benchmark in BENCHMARKS:
        if benchmark.group in groups:
            print(format_row(benchmark, measure_medians(benchmark)), flush=True)


if __name__ == "__main__":
    main()
