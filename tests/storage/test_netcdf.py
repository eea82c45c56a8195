"""Saving and loading files: valid, edited by another program, or corrupt."""

import shutil
import signal
import stat
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from helpers import PROJECT_ROOT, assert_fit_warns, make_datatree, make_normal_draws, start_python

import gridstan as gs
from gridstan.storage.migrations import FORMAT_VERSION

pytestmark = pytest.mark.filterwarnings("error", "ignore::gridstan.errors.ApproximationWarning")

DATA_DIRECTORY = PROJECT_ROOT / "tests/data"
MCMC_PATH = DATA_DIRECTORY / "format_1_mcmc.nc"
CSV_PATH = DATA_DIRECTORY / "chains.csv"


@pytest.fixture
def path(tmp_path):
    """A copy of a saved MCMC fit that failed its diagnostics."""
    return shutil.copy(MCMC_PATH, tmp_path / "fit.nc")


def test_arviz_file_loads_without_model(tmp_path):
    make_datatree(x=make_normal_draws(2)).to_netcdf(tmp_path / "arviz.nc")
    fit = gs.load(str(tmp_path / "arviz.nc"))
    assert fit.model is None
    assert np.array_equal(fit.draws["x"], make_normal_draws(2))


def test_file_with_sliced_draws_loses_stored_diagnosis(path):
    xr.load_datatree(path).isel(draw=slice(10)).to_netcdf(path)
    fit = gs.load(path)
    assert fit.size == (2, 10)
    assert fit.model is None
    assert "changed after it was saved" in repr(fit)
    assert "1.059" not in repr(fit)  # The stored R-hat.


def test_file_with_modified_draw_is_rejected(path):
    with h5py.File(path, "r+") as file:
        file["posterior/theta"][0, 0, 0] = 0.5
    with pytest.raises(gs.InputError, match=r"fit\.nc.*damaged or was changed"):
        gs.load(path)


def test_file_rewritten_by_xarray_loads_unchanged(path):
    xr.load_datatree(path).to_netcdf(path)
    assert repr(gs.load(path)) == repr(gs.load(MCMC_PATH))


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.999])
def test_truncated_file_is_rejected(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(gs.InputError, match=r"fit\.nc' is damaged or truncated.*Copy it again"):
        gs.load(path)


@pytest.mark.parametrize("variable", ["posterior/theta", "gridstan/record", "gridstan/arrays"])
def test_flipped_bit_is_detected(path, variable):
    with h5py.File(path) as file:
        offset = file[variable].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 8] ^= 1
    path.write_bytes(content)
    with pytest.raises(gs.InputError, match=r"fit\.nc' is damaged"):
        gs.load(path)


def test_newer_format_is_rejected_with_upgrade_hint(path):
    newer_format = FORMAT_VERSION + 1
    with h5py.File(path, "r+") as file:
        file["gridstan"].attrs.update(format=newer_format, version="9.1")
    pattern = rf"fit\.nc.*format {newer_format}, from gridstan 9\.1.*Upgrade"
    with pytest.raises(gs.InputError, match=pattern):
        gs.load(path)


def test_record_with_unknown_model_function_is_rejected(path):
    tree = xr.load_datatree(path)
    record = tree["gridstan/record"].to_numpy().tobytes()
    record = record.replace(b'"beta_binomial"', b'"prob_highest" ')
    tree["gridstan/record"] = xr.DataArray(np.frombuffer(record, np.uint8), dims="record_byte")
    tree.to_netcdf(path)
    with pytest.raises(gs.InputError, match=r"damaged.*prob_highest"):
        gs.load(path)


def test_broken_dependency_is_not_reported_as_corrupt_file(monkeypatch):
    monkeypatch.setitem(sys.modules, "gridstan.mcmc.converters", None)  # It imports ArviZ.
    with pytest.raises(ImportError):
        gs.load(DATA_DIRECTORY / "draws_unmarked.nc")


@pytest.mark.parametrize("content", [b"", b"\x80\x04a pickle"])
def test_file_that_is_not_netcdf_is_rejected(path, content):
    path.write_bytes(content)
    with pytest.raises(gs.InputError, match=r"fit\.nc' .*is not netCDF.*pass a saved fit"):
        gs.load(path)


def test_netcdf_without_posterior_group_is_rejected(path):
    xr.Dataset({"rain": ("day", [1.0, 2.0])}).to_netcdf(path)
    with pytest.raises(gs.InputError, match=r"fit\.nc.*must have a posterior group"):
        gs.load(path)


@pytest.mark.parametrize(
    ("invalid_path", "message"),
    [
        (None, "path must be a netCDF file"),
        ([], "path must be a netCDF file"),
        (DATA_DIRECTORY / "missing.nc", "is not a file"),
        ([CSV_PATH, CSV_PATH], "CSV file once"),
        ([CSV_PATH, MCMC_PATH], "path must be a netCDF file"),
    ],
)
def test_load_rejects_invalid_path(invalid_path, message):
    with pytest.raises(gs.InputError, match=message):
        gs.load(invalid_path)


@pytest.mark.parametrize(
    ("invalid_path", "message"), [(None, "path must .*got None"), ("a.csv", r"in \.nc")]
)
def test_save_rejects_invalid_path(invalid_path, message, coin_model):
    with pytest.raises(gs.InputError, match=message):
        gs.fit_exact(coin_model).save(invalid_path)


def test_loading_failed_fit_warns(path):
    assert_fit_warns(gs.load, path)


def test_load_reads_replaced_file_while_old_one_is_open(path):
    gs.fit_exact(gs.beta_binomial(9, 10)).save(path)
    with xr.open_datatree(path, engine="h5netcdf"):
        gs.fit_exact(gs.beta_binomial(1, 10)).save(path)
        assert gs.load(path)["theta"].mean() == pytest.approx(1 / 6)


def test_save_keeps_file_mode_and_follows_symlink(path, coin_model):
    path.chmod(0o600)
    link = path.with_name("link.nc")
    link.symlink_to(path)
    gs.fit_exact(coin_model).save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert gs.load(path).method == "exact"


FILE_SIZE_LIMIT_SCRIPT = """
import resource, sys, gridstan as gs
from gridstan.cli.commands import main
fit = gs.fit_exact(gs.beta_binomial(9, 10))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    fit.save(sys.argv[1])
except OSError as error:
    print(error, fit["theta"].mean())
main(["beta-binomial", "--successes=9", "--trials=10", "--method=exact", "--out", sys.argv[2]])
"""


@pytest.mark.slow
def test_failed_write_raises_and_keeps_existing_file(path):
    process = start_python(FILE_SIZE_LIMIT_SCRIPT, path, path.parent / "out")
    stdout, stderr = process.communicate()
    assert "nothing was written" in stdout
    assert "0.83" in stdout
    assert process.returncode == 1
    assert "File too large" in stderr
    assert "Traceback" not in stderr
    assert {entry.name for entry in path.parent.rglob("*")} <= {"fit.nc", "out", ".gridstan.lock"}
    assert gs.load(path).method == "mcmc"


def test_interrupt_during_save_propagates_and_keeps_existing_file(path, coin_model, monkeypatch):
    class InterruptingFinalizer:
        def __del__(self):  # Python ignores an exception in a finalizer, as in those of h5py.
            signal.raise_signal(signal.SIGINT)

    to_netcdf = xr.DataTree.to_netcdf

    def interrupt_and_write(*arguments, **options):
        InterruptingFinalizer()
        return to_netcdf(*arguments, **options)

    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupt_and_write)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gs.fit_exact(coin_model).save(path)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert gs.load(path).method == "mcmc"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.stan
def test_rates_of_many_pooled_groups_are_redrawn_instead_of_saved(path):
    counts = np.random.default_rng(1).poisson(5, 2000)
    fit = gs.fit_mcmc(gs.pooled_gamma_poisson(counts), engine="stanli")
    assert fit.save(path).stat().st_size < 5e6
    expected = fit.sample(3, parameters="lambda[7]")
    assert gs.load(path).sample(3, parameters="lambda[7]").equals(expected)
