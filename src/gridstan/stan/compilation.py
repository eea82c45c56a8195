"""Compile Stan programs into a cache that is keyed by the source text and the toolchain."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from gridstan.errors import InputError, StanError
from gridstan.stan.install import (
    Toolchain,
    get_executable_cache_directory,
    lock_cache,
    require_toolchain,
)
from gridstan.stan.processes import create_temporary_directory, run_child
from gridstan.stan.program import Program, read_program

with warnings.catch_warnings():
    # In a notebook, CmdStanPy's progress bars warn if ipywidgets is missing. They are never shown.
    warnings.filterwarnings("ignore", "IProgress not found")
    from cmdstanpy import CmdStanMCMC as CmdStanMCMC
    from cmdstanpy import CmdStanModel as CmdStanModel
    from cmdstanpy import set_cmdstan_path
    from cmdstanpy import write_stan_json as write_stan_json

_EXECUTABLE_PATTERN = "model_*"
_STANC_ERROR = re.compile(r"(?s)(?:Syntax|Semantic) error in .*?(?=\n\S*make\S*: |$)")

_TARGET_TRIPLE = f"{platform.machine()}-conda-linux-gnu"
_MODEL_HEADER = "stan/src/stan/model/model_header.hpp"
_PRECOMPILED_HEADER = f"{_MODEL_HEADER}.gch/model_header_21_1.hpp.gch"

# Paths are relative, or expanded by the shell, so that the cache path may contain any character.
# With the default inline thresholds, clang's executables sample up to 25% slower than gcc's.
# NDEBUG stays undefined: some Stan functions check sizes only through Eigen's assertions.
_MAKE_LOCAL = f"""\
TBB_CXX_TYPE=gcc
TBB_INTERFACE_NEW=true
TBB_INC=../../include/
TBB_LIB=../../lib/
LDFLAGS_TBB_RPATH=-Xlinker -rpath -Xlinker "$$PWD/../../lib"
LDFLAGS=-pthread
CXX=../{_TARGET_TRIPLE}-clang++
O=2
CXXFLAGS=-fpch-instantiate-templates -Xclang -fno-pch-timestamp
CXXFLAGS+=-Wno-gnu-inline-cpp-without-extern
CXXFLAGS+=-mllvm -inline-threshold=400 -mllvm -inlinehint-threshold=700
PRECOMPILED_HEADERS=true
"""

# conda-forge ships main_threads.o, which make would otherwise scan and rebuild.
# Few programs use threads, so there is no second precompiled header (235 MB) for them.
_MANAGED_THREADS_OPTIONS = (
    "PRECOMPILED_HEADERS=false",
    "--old-file=src/cmdstan/main_threads.o",
    "--old-file=src/cmdstan/main_threads.d",
)

# With conda's old C library, clang emits a function call for isnan and gcc one instruction.
_INLINE_ISNAN = """\
#include <cmath>
extern "C" inline __attribute__((gnu_inline)) int isnan(double x) throw() { return x != x; }
"""

# The precompiled header instantiates the C++ templates of this typical program, which never runs.
_TEMPLATE_PROGRAM = """
data {
  int<lower=0> N; int<lower=0> K; real<lower=0> c;
  array[N] int<lower=0> n; array[N] real<lower=0> r; vector[N] y; matrix[N, K] x;
}
parameters { real a; real<lower=0> s; real<lower=0, upper=1> p; vector[K] b; }
transformed parameters { vector[K] t = a + s * b; }
model { a ~ normal(0, 1); s ~ exponential(1); b ~ normal(0, 1); y ~ normal(a + x * b, s); }
"""
_TEMPLATE_INSTANTIATION = """
inline void* gridstan_use(stan::io::var_context& c) { return new gridstan_namespace::gridstan(c); }
"""


def _write_build_config(toolchain: Toolchain) -> None:
    """Write the settings of make and clang, and the header to precompile."""
    cmdstan = toolchain.cmdstan
    (cmdstan / "make/local").write_text(_MAKE_LOCAL)
    clang_config = cmdstan.parent / f"{_TARGET_TRIPLE}.cfg"
    clang_config.write_text(f"--sysroot=<CFGDIR>/../{_TARGET_TRIPLE}/sysroot")

    command = [str(toolchain.stanc), "--name=gridstan", "--print-cpp", "--o=/dev/null", "-"]
    code = subprocess.check_output(command, input=_TEMPLATE_PROGRAM, text=True)
    # The slice omits the entry points, which every program defines.
    model_class = code[code.index("namespace") : code.index("using stan_model")]
    header = cmdstan / _MODEL_HEADER
    original_header = header.with_name("shipped_header.hpp")
    if not original_header.exists():
        header.rename(original_header)
    header.write_text(
        f"#ifndef GRIDSTAN_HEADER\n#define GRIDSTAN_HEADER\n{_INLINE_ISNAN}"
        f'#include "{original_header.name}"\n{model_class}{_TEMPLATE_INSTANTIATION}#endif\n'
    )

    # The headers never change, so empty dependency files save make from scanning them per build.
    precompiled_header = cmdstan / _PRECOMPILED_HEADER
    precompiled_header.parent.mkdir()
    precompiled_header.with_suffix("").with_suffix(".d").write_text("")
    (cmdstan / "src/cmdstan/main.d").write_text("")
    (cmdstan / "src/cmdstan/main.o").touch()


def _find_build_root() -> Path:
    """Return a writable directory whose path make accepts: no spaces, quotes or brackets."""
    for candidate in (tempfile.gettempdir(), get_executable_cache_directory(), "/tmp", "/var/tmp"):
        directory = Path(candidate)
        is_safe = re.fullmatch(r"[\w/.+-]+", str(directory.resolve()), re.ASCII)
        if is_safe and os.access(directory, os.W_OK):
            return directory
    raise StanError(
        "Stan needs a writable build directory whose path has only ASCII letters, digits and "
        "the characters _/.+-. Set TMPDIR to such a directory."
    )


def _run_make(toolchain: Toolchain, label: str, build_directory: Path, *arguments: str) -> None:
    """Run CmdStan's makefile with `arguments`, and show `label` with the elapsed time."""
    command = ["make", "--silent", "-C", str(toolchain.cmdstan), *arguments]
    output = run_child(
        label, command, {**toolchain.get_make_environment(), "TMPDIR": str(build_directory)}
    )
    if output is None:
        return
    # stanli's parser, which checked the program first, may accept a newer Stan than CmdStan does.
    if match := _STANC_ERROR.search(output):
        reason = match[0].replace("'model.stan', ", "")
        raise InputError(
            f"{label} failed. Make the program valid for CmdStan {toolchain.version}.\n{reason}"
        )
    lines = output.splitlines()
    error_lines = [line for line in lines if re.search("error|not found|limit", line)]
    excerpt = "\n".join(line[:300] for line in error_lines[:5] or lines[-5:])
    hint = "run `gridstan setup --remove`" if toolchain.is_managed else f"check {toolchain.cmdstan}"
    hint = f"Check the free disk space, or {hint}."
    if sys.platform == "darwin":  # conda-forge's clang needs Apple's SDK.
        hint = f"Run `xcode-select --install` to install Apple's Command Line Tools. {hint}"
    raise StanError(f"{label} failed. {hint} Compiler output:\n{excerpt}")


def prepare_toolchain(toolchain: Toolchain) -> None:
    """Build the precompiled header if `toolchain` uses one and it is not built yet."""
    marker = (toolchain.cmdstan / _PRECOMPILED_HEADER).with_name("complete")
    if not toolchain.has_precompiled_header or marker.exists():
        return
    with lock_cache("header"), create_temporary_directory(_find_build_root()) as directory:
        if not marker.exists():  # Another process may have built it while holding the lock.
            shutil.rmtree(marker.parent, ignore_errors=True)
            _write_build_config(toolchain)
            _run_make(toolchain, "Precompiling Stan's header, once", directory, _PRECOMPILED_HEADER)
            marker.touch()


def _get_cache_entry(program: Program, toolchain: Toolchain, threads: bool) -> Path:
    """Return the cache directory for the executable of `program`."""
    make_local = toolchain.cmdstan / "make/local"
    settings = b""
    # A managed toolchain's settings are identified by BUILD_CONFIG_VERSION, which is in its path.
    if not toolchain.is_managed and make_local.is_file():
        settings = make_local.read_bytes()
    if threads:
        settings += b"{'STAN_THREADS': 'true'}"
    key = hashlib.sha256(repr((program.text, toolchain, toolchain.version, settings)).encode())
    return get_executable_cache_directory() / key.hexdigest()[:32]


def _compile(program: Program, toolchain: Toolchain, threads: bool, cache_entry: Path) -> None:
    """Build `program` in a temporary directory, and move the executable into `cache_entry`."""
    label = f"Compiling {program.name}"
    options = ["STANCFLAGS+=--filename-in-msg=model.stan"]
    if threads:
        label += " for threads"
        options.append("STAN_THREADS=true")
        if toolchain.has_precompiled_header:
            options += _MANAGED_THREADS_OPTIONS
    cache_entry.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(_find_build_root()) as directory:
        (directory / "model.stan").write_text(program.text, encoding="utf-8")
        _run_make(toolchain, label, directory, *options, str(directory / "model"))
        # A move across file systems is not atomic, but the rename is.
        staged_path = shutil.move(directory / "model", cache_entry / "draft")
        Path(staged_path).rename(cache_entry / "model_executable")


def get_executable(program: Program, *, threads: bool = False) -> Path:
    """Return the path of the executable of `program`, and compile it on a cache miss.

    `threads` builds with STAN_THREADS, without which `reduce_sum` and `map_rect` always use one
    thread. That build has a separate cache entry and compiles more slowly.
    """
    toolchain = require_toolchain()
    cache_entry = _get_cache_entry(program, toolchain, threads)
    if not any(cache_entry.glob(_EXECUTABLE_PATTERN)):
        prepare_toolchain(toolchain)
        # Other toolchains may build shared objects on first use, so their builds are serialized.
        with lock_cache(cache_entry.name if toolchain.has_precompiled_header else "compile"):
            if not any(cache_entry.glob(_EXECUTABLE_PATTERN)):
                _compile(program, toolchain, threads, cache_entry)
    return next(cache_entry.glob(_EXECUTABLE_PATTERN))


def cmdstan_model(source: str | os.PathLike[str] | Program) -> CmdStanModel:
    """Compile a Stan program and return it as a CmdStanPy model.

    Use it for the CmdStanPy methods that gridstan does not wrap, such as `optimize` and
    `pathfinder`. CmdStan is installed on first use, and the executable is cached. The call also
    sets CmdStanPy's path (the CMDSTAN environment variable) to that CmdStan, which the `summary`
    and `diagnose` methods of a CmdStanPy fit require.

    Parameters
    ----------
    source : str, path-like or Program
        The path of a Stan file, the text of a Stan program, or the `program` of a model.

    Returns
    -------
    cmdstanpy.CmdStanModel
        The compiled model, built with STAN_THREADS if it calls `reduce_sum` or `map_rect`.

    Raises
    ------
    InputError
        If `source` cannot be read or is not a valid Stan program.
    StanError
        If CmdStan cannot be installed or the C++ compilation fails.

    Examples
    --------
    >>> import gridstan as gs
    >>> model = gs.cmdstan_model("parameters { real mu; } model { mu ~ normal(3, 1); }")
    >>> round(float(model.optimize(seed=1).stan_variable("mu")), 2)
    3.0
    """
    program = read_program(source)
    executable = get_executable(program, threads=program.can_use_threads)
    set_cmdstan_path(str(require_toolchain().cmdstan))
    return CmdStanModel(exe_file=executable)
