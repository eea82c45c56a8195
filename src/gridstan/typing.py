"""Types that are shared between modules."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Floats = np.float64 | NDArray[np.float64]  # A scalar for one parameter, otherwise an array.
type Record = dict[str, Any]  # Nested numbers, text and arrays, as stored in a file.


def as_floats(values: ArrayLike) -> Floats:
    """Convert `values` to float64, as a scalar if it has no dimensions."""
    return cast(Floats, np.asarray(values, float)[()])
