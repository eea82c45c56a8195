"""Installation into an empty cache. The tests share one installation and precompiled header."""

import shutil
import signal
from types import SimpleNamespace

import pytest
from helpers import start_python, wait_for_success
from process_helpers import FIT_SCRIPT, assert_signal_stops_descendants

import gridstan as gs
from gridstan.stan import install

# One xdist worker runs these tests, because every worker would repeat the installation.
pytestmark = [pytest.mark.stan, pytest.mark.xdist_group("install")]

PREFIX = f"cmdstan-{install.CMDSTAN_VERSION}-{install.BUILD_CONFIG_VERSION}"

OLDER_PREFIX = "cmdstan-2.38.0-1"

HEADER_SUBDIRECTORY = "bin/cmdstan/stan/src/stan/model/model_header.hpp.gch"


def create_conflicting_environment(home):
    """Return variables that would break make, and paths with shell metacharacters."""
    suffix = 'Zoë\'s "(1)" [a] $x'
    temporary_directory = home / f"tmp {suffix}"
    temporary_directory.mkdir()
    return {
        **dict.fromkeys(["O", "STAN", "CXX", "STANCFLAGS", "CPPFLAGS"], "--broken"),
        "MAKEFLAGS": "-n",
        "CMDSTAN": "",
        "HOME": home,
        "GRIDSTAN_CACHE": home / f"a,b {suffix}",
        "TMPDIR": temporary_directory,
    }


def create_empty_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("")


@pytest.fixture(scope="module")
def concurrent_install(tmp_path_factory):
    """Two concurrent first fits, in a cache with an older CmdStan and a partial installation."""
    environment = create_conflicting_environment(tmp_path_factory.mktemp("home"))
    cache = environment["GRIDSTAN_CACHE"]
    create_empty_file(cache / OLDER_PREFIX / "complete")
    create_empty_file(cache / PREFIX / "half-written")
    try:
        processes = [start_python(FIT_SCRIPT, **environment) for _ in range(2)]
        means, messages = zip(*map(wait_for_success, processes), strict=True)
        yield SimpleNamespace(cache=cache, environment=environment, means=means, messages=messages)
    finally:
        shutil.rmtree(cache)


@pytest.fixture
def header_directory(concurrent_install):
    """The path of the precompiled header's directory, which is renamed during the test."""
    directory = concurrent_install.cache / PREFIX / HEADER_SUBDIRECTORY
    backup = directory.rename(directory.with_name("backup"))
    yield directory
    shutil.rmtree(directory, ignore_errors=True)
    backup.rename(directory)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    for name in ("GRIDSTAN_CACHE", "HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", "")
    return tmp_path


def test_concurrent_first_fits_agree_in_conflicting_environment(concurrent_install):
    assert len(set(concurrent_install.means)) == 1
    assert float(concurrent_install.means[0]) == pytest.approx(10 / 12, abs=0.01)


@pytest.mark.parametrize("step", ["330 MB", "Precompiling", "Compiling beta_binomial"])
def test_only_one_process_runs_each_setup_step(concurrent_install, step):
    assert sum(step in message for message in concurrent_install.messages) == 1


def test_partial_installation_is_replaced(concurrent_install):
    assert not (concurrent_install.cache / PREFIX / "half-written").exists()
    assert not (concurrent_install.cache / PREFIX / "downloads").exists()


def test_installation_preserves_older_version(concurrent_install):
    assert (concurrent_install.cache / OLDER_PREFIX / "complete").exists()


PREPARE_SCRIPT = """from gridstan.stan import compilation, install
compilation.prepare_toolchain(install.require_toolchain())"""

COMPILER_FLAG = "-fpch-instantiate-templates"


def test_killed_header_build_is_not_marked_complete(concurrent_install, header_directory):
    assert_signal_stops_descendants(
        start_python(PREPARE_SCRIPT, **concurrent_install.environment),
        COMPILER_FLAG,
        signal.SIGKILL,
    )
    assert header_directory.exists()
    assert not (header_directory / "complete").exists()


INSTALL_SCRIPT = "from gridstan.stan import install; install.require_toolchain()"


def test_interrupted_installation_is_deleted(tmp_path):
    environment = create_conflicting_environment(tmp_path)
    assert_signal_stops_descendants(
        start_python(INSTALL_SCRIPT, **environment), "conda_install.py", signal.SIGINT
    )
    assert [path.name for path in environment["GRIDSTAN_CACHE"].iterdir()] == ["locks"]


def test_killed_installation_terminates_without_marker(tmp_path):
    environment = create_conflicting_environment(tmp_path)
    assert_signal_stops_descendants(
        start_python(INSTALL_SCRIPT, **environment), "conda_install.py", signal.SIGKILL
    )
    assert not list(environment["GRIDSTAN_CACHE"].glob("*/complete"))


def test_installation_without_marker_is_ignored(concurrent_install, monkeypatch):
    for name in ("GRIDSTAN_CACHE", "HOME"):
        monkeypatch.setenv(name, str(concurrent_install.environment[name]))
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", "")
    marker = concurrent_install.cache / PREFIX / "complete"
    backup = marker.rename(marker.with_name("backup"))
    try:
        assert install.find_toolchain() is None
    finally:
        backup.rename(marker)
    assert install.find_toolchain().is_managed


def test_remove_cache_deletes_only_managed_directories(empty_cache):
    managed_names = {PREFIX, OLDER_PREFIX, "cmdstan-2.37.0-1", "compiled-models"}
    unrelated_names = {"cmdstan-2.39.0", "cmdstan-mine", "notes"}
    for name in managed_names | unrelated_names:
        create_empty_file(empty_cache / name / "file")
    assert {path.name for path in install.remove_cache()} == managed_names
    assert {path.name for path in empty_cache.iterdir()} == unrelated_names | {"locks"}


def test_insufficient_disk_space_raises(empty_cache, monkeypatch):
    monkeypatch.setattr(install, "_MIN_FREE_BYTES", 1e18)
    with pytest.raises(gs.StanError, match="Free disk space"):
        install.require_toolchain()


def test_only_mcmc_fails_without_network(empty_cache, monkeypatch, coin_model):
    monkeypatch.setenv("GRIDSTAN_CHANNEL", (empty_cache / "missing").as_uri())
    assert gs.compare(gs.fit_exact(coin_model), gs.fit_grid(coin_model))["agrees"].all()
    assert not list(empty_cache.iterdir())
    with pytest.raises(gs.StanError, match="Connect to the internet and run `gridstan setup`"):
        gs.fit_mcmc(coin_model)


@pytest.fixture
def user_cmdstan(tmp_path, monkeypatch, coin_mcmc_fit):
    """The path of a built CmdStan, with HOME and GRIDSTAN_CACHE set to empty directories."""
    cmdstan = install.require_toolchain().cmdstan
    monkeypatch.setenv("GRIDSTAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", "")
    return cmdstan


def test_invalid_cmdstan_variable_is_rejected(tmp_path, monkeypatch, coin_model):
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", str(tmp_path))
    with pytest.raises(gs.StanError, match="CMDSTAN must be"):
        gs.fit_mcmc(coin_model)


def test_user_cmdstan_is_used_without_download(
    user_cmdstan, tmp_path, monkeypatch, coin_model, coin_mcmc_fit
):
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", str(user_cmdstan))
    assert gs.fit_mcmc(coin_model).head().equals(coin_mcmc_fit.head())
    monkeypatch.setattr(install, "_CMDSTAN_AT_IMPORT", "")
    (tmp_path / ".cmdstan").mkdir()
    (tmp_path / ".cmdstan/cmdstan-2.39.0").symlink_to(user_cmdstan)
    assert install.require_toolchain().cmdstan == tmp_path / ".cmdstan/cmdstan-2.39.0"
    assert not list((tmp_path / "cache").glob("cmdstan*"))


def test_cmdstan_variable_set_after_import_is_ignored(tmp_path):
    code = """import os, sys, gridstan
os.environ["CMDSTAN"] = sys.argv[1]  # As Prophet does.
from gridstan.stan import install
print(install.require_toolchain().cmdstan)"""
    stdout, _ = wait_for_success(start_python(code, tmp_path))
    assert stdout.strip() == str(install.require_toolchain().cmdstan)
