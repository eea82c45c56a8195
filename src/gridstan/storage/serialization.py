"""Store a record, which nests numbers, text and arrays, as a group beside ArviZ's groups.

The structure is JSON. Its arrays are concatenated into one byte string, since a netCDF variable
costs kilobytes, and a grid has several arrays for each group.
"""

import json
import math
import zlib
from collections.abc import Mapping

import numpy as np
import xarray as xr

from gridstan.errors import InputError
from gridstan.typing import Array, Record

RECORD_GROUP = "gridstan"


class StaleRecordError(Exception):
    """Another program has thinned, added or dropped draws since the record was written."""


def _list_posterior_variables(tree: xr.DataTree) -> list[str]:
    return sorted(map(str, tree["posterior"].data_vars)) if "posterior" in tree.children else []


def serialize_record(record: Record, tree: xr.DataTree) -> xr.Dataset:
    """Return the group that holds `record`. Arrays that are in `tree` are stored by reference."""
    buffer = bytearray()
    draws_by_path = {
        f"{group}/{name}": variable.to_numpy()
        for group, node in tree.children.items()
        for name, variable in node.data_vars.items()
        if "chain" in variable.dims
    }

    def encode_array(array: Array) -> Record:
        for path, draws in draws_by_path.items():
            if draws.dtype == array.dtype and np.array_equal(draws, array, equal_nan=True):
                checksum = zlib.crc32(draws.tobytes())
                return {"variable": path, "shape": draws.shape, "crc32": checksum}
        offset = len(buffer)
        buffer.extend(array.tobytes())
        return {"dtype": array.dtype.str, "shape": array.shape, "offset": offset}

    def encode_value(value: object) -> object:
        match value:
            case np.ndarray() if value.dtype.kind in "biufc":
                return encode_array(value)
            case np.ndarray() | np.generic():
                return encode_value(value.tolist())
            case Mapping():
                return {"mapping": {str(key): encode_value(item) for key, item in value.items()}}
            case tuple():
                return {"tuple": list(map(encode_value, value))}
            case list():
                return list(map(encode_value, value))
        return value

    document = {"posterior": _list_posterior_variables(tree), "fit": encode_value(record)}
    text = json.dumps(document, default=str)
    return xr.Dataset(
        {
            "record": ("record_byte", np.frombuffer(text.encode(), np.uint8)),
            "arrays": ("arrays_byte", np.frombuffer(buffer, np.uint8)),
        }
    )


def _read_referenced_draws(tree: xr.DataTree, path: str, shape: list[int], checksum: int) -> Array:
    try:
        draws: Array = tree[path].to_numpy()
    except KeyError:
        raise StaleRecordError from None
    if list(draws.shape) != shape:
        raise StaleRecordError
    if zlib.crc32(draws.tobytes()) != checksum:
        raise InputError(
            f"Its {path} is damaged or was changed after saving. Copy the file again, or, if the "
            f"change was intended, write it without the group '{RECORD_GROUP}'."
        )
    return draws


def deserialize_record(tree: xr.DataTree) -> Record:
    """Invert `serialize_record`."""
    buffer = tree[f"{RECORD_GROUP}/arrays"].to_numpy()

    def decode_value(value: object) -> object:
        match value:
            case list():
                return list(map(decode_value, value))
            case {"mapping": items}:
                return {key: decode_value(item) for key, item in items.items()}
            case {"tuple": items}:
                return tuple(map(decode_value, items))
            case {"variable": path, "shape": shape, "crc32": checksum}:
                return _read_referenced_draws(tree, path, shape, checksum)
            case {"dtype": dtype, "shape": shape, "offset": offset}:
                return np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape).copy()
        return value

    document = json.loads(tree[f"{RECORD_GROUP}/record"].to_numpy().tobytes())
    if document["posterior"] != _list_posterior_variables(tree):
        raise StaleRecordError
    return {key: decode_value(value) for key, value in document["fit"]["mapping"].items()}
