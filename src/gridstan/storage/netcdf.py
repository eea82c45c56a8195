"""Save a fit, and load any file that holds one."""

import io
import os
import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from gridstan import __version__
from gridstan.atomic import defer_signals, write_atomically
from gridstan.errors import InputError, ParameterError
from gridstan.fit import Fit, warn_on_failed_diagnostics
from gridstan.formatting import format_list
from gridstan.mcmc.fit import DrawsFit
from gridstan.storage.fits import fit_from_record, fit_to_record
from gridstan.storage.migrations import FORMAT_VERSION, migrate_record
from gridstan.storage.serialization import (
    RECORD_GROUP,
    StaleRecordError,
    deserialize_record,
    serialize_record,
)
from gridstan.typing import Record

type FilePath = str | os.PathLike[str]

# The draws that are written for a fit that has none. ArviZ's summary warns of a single chain.
_CHAIN_COUNT = 4
_MAX_DRAWS_PER_CHAIN = 1000  # A standard error of 0.02 sd.
_MIN_DRAWS_PER_CHAIN = 100  # 0.05 sd.
_MAX_GROUP_COUNT = 2500  # 8 MB at the minimum draw count.
# What HDF5, xarray and the record's readers raise for a corrupt file.
_CORRUPT_FILE_ERRORS = (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError)
_STALE_RECORD_NOTE = "The file's draws were changed after it was saved, so they have no model."


def _escape_for_netcdf(text: str) -> str:
    """Escape NUL and surrogates, which netCDF's UTF-8 cannot hold. The record keeps the text."""
    return re.sub("[\0\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def _create_encoding(node: xr.DataTree) -> dict[Hashable, Record]:
    """Checksum every array. Draws hardly compress, so compress only the record."""
    options: Record = {"fletcher32": True}
    if node.name == RECORD_GROUP:
        options |= {"zlib": True, "complevel": 1}
    return {name: options for name, array in node.data_vars.items() if array.ndim and array.size}


def _create_posterior_group(fit: Fit) -> xr.Dataset:
    """Draw from a fit that has no draws of its own, so that ArviZ can open its file."""
    labels = fit.groups.labels if fit.groups else ()
    draw_count = _MIN_DRAWS_PER_CHAIN * _MAX_GROUP_COUNT // max(len(labels), 1)
    draw_count = int(np.clip(draw_count, _MIN_DRAWS_PER_CHAIN, _MAX_DRAWS_PER_CHAIN))
    posterior = xr.Dataset(
        coords={"chain": np.arange(1, _CHAIN_COUNT + 1), "draw": np.arange(1, draw_count + 1)},
        attrs={"source": f"independent draws ({fit.method_description})"},
    )
    if labels:
        posterior.coords["group"] = np.array(labels[:_MAX_GROUP_COUNT], dtype=object)
    if len(labels) > _MAX_GROUP_COUNT:
        posterior.attrs["groups"] = f"the first {_MAX_GROUP_COUNT} of {len(labels)}"
    for variable, marginal in fit.variables.items():
        elements = fit.names.list_elements(variable)[:_MAX_GROUP_COUNT]
        rows = fit.draw_joint(elements, _CHAIN_COUNT * draw_count, fit.rng_factory)
        draws = xr.Variable(
            ("chain", "draw", "group"), rows.T.reshape(_CHAIN_COUNT, draw_count, -1)
        )
        name = _escape_for_netcdf(variable).replace("/", "_")
        while name in posterior or not name.strip("."):
            name += "_"
        posterior[name] = draws if marginal.shape else draws.isel(group=0)
    return posterior


def save_fit(fit: Fit, path: FilePath) -> Path:
    """Implement `Fit.save`."""
    if str(path).lower().endswith(".csv"):
        raise ParameterError("path", f"must name a netCDF file, got '{path}'. End the name in .nc.")
    if isinstance(fit, DrawsFit):
        tree = fit.to_datatree(compact=True)
    else:
        tree = xr.DataTree.from_dict({"posterior": _create_posterior_group(fit)})
    for node in tree.children.values():
        for name, labels in list(node.coords.items()):
            if labels.dtype.kind in "OU":
                escaped = [_escape_for_netcdf(str(label)) for label in labels.to_numpy()]
                node.coords[name] = (labels.dims, np.array(escaped, dtype=object))
    record_group = serialize_record(fit_to_record(fit), tree)
    tree[RECORD_GROUP] = record_group.assign_attrs(format=FORMAT_VERSION, version=__version__)
    encoding = {node.path: _create_encoding(node) for node in tree.children.values()}
    # HDF5 crashes when a write fails, so it writes to memory. It also swallows interrupts.
    content = io.BytesIO()
    with defer_signals():
        tree.to_netcdf(content, engine="h5netcdf", encoding=encoding)
    return write_atomically(path, content.getbuffer())


def _read_tree(tree: xr.DataTree) -> Fit:
    has_record = RECORD_GROUP in tree.children
    if has_record:
        attributes = tree[RECORD_GROUP].attrs
        if attributes["format"] > FORMAT_VERSION:
            raise InputError(
                f"It has the newer format {attributes['format']}, from gridstan "
                f"{attributes.get('version')}. Upgrade gridstan."
            )
        with suppress(StaleRecordError):
            record = deserialize_record(tree)
            migrate_record(record, attributes["format"])
            return fit_from_record(record)
    from gridstan.mcmc.converters import from_datatree  # It imports ArviZ.

    fit = from_datatree(tree)
    if has_record:
        fit.diagnosis = replace(fit.diagnosis, notes=[*fit.diagnosis.notes, _STALE_RECORD_NOTE])
    return fit


def _read_netcdf(path: Path) -> Fit:
    try:
        content = path.read_bytes()  # Given a path, HDF5 may reuse an open file that was replaced.
        with defer_signals():
            tree = xr.load_datatree(io.BytesIO(content), engine="h5netcdf", phony_dims="access")
        return _read_tree(tree)
    except InputError as error:
        raise InputError(f"'{path}' cannot be loaded. {error}") from None
    except _CORRUPT_FILE_ERRORS as error:
        raise InputError(
            f"'{path}' is damaged or truncated, or is not netCDF ({error}). Copy it again, or pass "
            "a saved fit, ArviZ's .nc or Stan's .csv."
        ) from error


def _validate_paths(path: FilePath | Iterable[FilePath]) -> list[Path]:
    """Return the path of one file, or those of distinct CSV files."""
    items = list(path) if isinstance(path, Iterable) and not isinstance(path, str) else [path]
    paths = [Path(item).expanduser() for item in items if isinstance(item, str | os.PathLike)]
    for file in paths:
        if not file.is_file():
            raise InputError(f"'{file}' is not a file. Check the path.")
    are_distinct = len({file.resolve() for file in paths}) == len(items)
    are_csv = all(file.suffix.lower() == ".csv" for file in paths)
    if not items or not are_distinct or (len(items) > 1 and not are_csv):
        rule = "must be a netCDF file, or each chain's CSV file once"
        raise ParameterError("path", f"{rule}, got {format_list(items) or 'none'}.")
    return paths


def load(path: FilePath | Iterable[FilePath]) -> Fit:
    """Load a saved fit, any ArviZ netCDF file, or CmdStan's CSV files.

    Nothing is fitted, compiled or downloaded, and no code from the file is run.

    Parameters
    ----------
    path : str, path or sequence of them
        A netCDF file, or a list with each chain's CSV file.

    Returns
    -------
    Fit
        A saved fit has its numbers, diagnosis and model. Other files give draws without a model,
        which are diagnosed as they load.

    Raises
    ------
    InputError
        If a file is missing or damaged, or has a newer format.

    Warns
    -----
    ApproximationWarning
        If the fit failed its diagnostics.

    Examples
    --------
    >>> import gridstan as gs
    >>> path = gs.fit_exact(gs.beta_binomial(9, 10)).save("coin.nc")
    >>> gs.load(path)["theta"]
    Beta(10, 2)
    """
    paths = _validate_paths(path)
    if paths[0].suffix.lower() != ".csv":
        return warn_on_failed_diagnostics(_read_netcdf(paths[0]))
    from gridstan.mcmc.converters import from_csv  # It imports ArviZ.

    return warn_on_failed_diagnostics(from_csv(paths))
