"""Detect summary rows, such as totals and subtotals, which would count other rows twice.

A row is a summary if two signs agree: a label and a value that fits it, or an exact sum and a
magnitude that makes a coincidence unlikely. Below, `values` has the shape (column count, row
count), and `codes` has each row's group index.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridstan.typing import Array

_SIZE_OPTIONS = ("trials", "exposure")
_SAMPLE_ROW_COUNT = 1000  # Labels are collected from this many rows at each end of the table.
_MAX_SUBTOTAL_COUNT = 1000  # The search stops after this many consistent subtotals.
_MAX_GROUP_COUNT = 1000  # Only this many groups are searched for unlabeled totals.
_MAX_DECIMALS = 6
_MIN_ROUNDED_STEP = 4  # In resolutions: a sum of rounded terms matches about this many values.
_MAX_SUMMAND = 1e140  # The squares of larger values can overflow.
_MAX_SIZE_RATIO = 1.25  # Between a labeled total and the sum of its rows, in either direction.

# A step is the greatest common divisor of a column. Up to these limits, data rows often sum to
# another row by chance, as in 10, 20, 30.
_MAX_COINCIDENTAL_STEPS = 9
_MAX_COINCIDENTAL_SIGNED_STEPS = 30
_MAX_COINCIDENTAL_SIZE = 30  # In trials or exposure, when a second column also has the sum.
_MAX_COINCIDENCE_PROBABILITY = 0.001

_TOTAL_WORDS = (
    r"((grand|sub|sous)[ -]?)?tota(ls?|le|al|ux)|sum|summe|somme|suma|(ins)?gesamt(ergebnis)?"
    r"|итого|合計|总计|합계"
)
# A cell that is rarely anything but the name of a summary.
_STRONG_LABEL = re.compile(
    rf"\W*({_TOTAL_WORDS}|average|avg|mean|median|st(d|andard)?\W*dev(iation)?)\W*", re.IGNORECASE
)
# A cell that may also be data: "Total Wine", or the leukemia "ALL".
_WEAK_LABEL = re.compile(
    rf"(\b|_)({_TOTAL_WORDS})(\b|_)|^\W*(all|overall|both|combined)\W*$", re.IGNORECASE
)
_SD_LABEL = re.compile(r"\W*(s\.?d|std)\W*", re.IGNORECASE)  # Also South Dakota.
# In a column with such a cell, "Average" is a level of a rating scale.
_RATING_LABEL = re.compile(r"good|poor|bad|fair|excellent|(above|below) average", re.IGNORECASE)


@dataclass(frozen=True)
class _Numbers:
    """The numeric columns of a table, with the trials or the exposure first.

    Attributes
    ----------
    values : numpy.ndarray
        One row for each column of the table.
    resolutions : numpy.ndarray
        A column vector with the unit of each column's last decimal digit.
    codes : numpy.ndarray or None
        The group index of each table row, or None without groups.
    """

    values: Array
    resolutions: Array
    codes: Array | None

    def compute_tolerances(self, term_counts: Array | int) -> Array:
        """Return the rounding error of a sum in each column. Sums of integers are exact."""
        units = np.where(self.resolutions < 1, self.resolutions, 0)
        return np.asarray(units * (1 + np.sqrt(term_counts)) / 2)

    def count_steps(self, indexes: Array) -> Array:
        """Return the magnitudes of the rows at `indexes`, in each column's steps."""
        integers = np.rint(np.minimum(abs(self.values) / self.resolutions, 2**62)).astype(np.int64)
        steps = np.gcd.reduce(integers, axis=1, keepdims=True)
        min_steps = np.where(self.resolutions < 1, _MIN_ROUNDED_STEP, 1)
        return np.asarray(integers[:, indexes] / np.maximum(steps, min_steps))


def find_summary_row(
    columns: Mapping[str, Array],
    groups: pd.Categorical | None,
    cells: pd.DataFrame,
    use_labels: bool,
) -> int | None:
    """Return the index of a summary row, or None if every row appears to be data.

    Parameters
    ----------
    columns : mapping of str to numpy.ndarray
        The parsed numeric column for each option.
    groups : pandas.Categorical or None
        The group of each row.
    cells : pandas.DataFrame
        All cells of the table, including those of unused columns.
    use_labels : bool
        Whether the text of `cells` is a sign. If false, only exact sums are detected.
    """
    options = sorted(columns, key=lambda option: option not in _SIZE_OPTIONS)
    values = np.array([columns[option] for option in options], dtype=float)
    low, high = values.min(), values.max()
    if not -_MAX_SUMMAND < low <= high < _MAX_SUMMAND:
        return None  # The model rejects NaN later, and names its row.
    if low >= 0 and high <= 1 and np.array_equal(values, values.astype(bool)):
        return None  # Binary outcomes have no room for a summary.
    resolutions = np.array([[_infer_resolution(column)] for column in values])
    codes = None if groups is None else np.asarray(groups.codes) + 1  # A missing group has -1.
    numbers = _Numbers(values, resolutions, codes)
    for find_sum in (_find_file_total, _find_block_subtotal, _find_group_total):
        if (index := find_sum(numbers)) is not None:
            return index
    return _find_labeled_summary(numbers, cells) if use_labels else None


def _get_sample_indexes(row_count: int) -> Array:
    """Return the indexes of the rows at both ends of a table."""
    head = np.arange(min(row_count, _SAMPLE_ROW_COUNT))
    return np.asarray(np.union1d(head, row_count - 1 - head))


def _infer_resolution(column: Array) -> float:
    """Return the unit of the last decimal digit in use."""
    sample = column[_get_sample_indexes(len(column))]
    for decimals in range(_MAX_DECIMALS):
        if np.array_equal(sample, sample.round(decimals)):
            return 10.0**-decimals
    return 10.0**-_MAX_DECIMALS


def _exceeds_coincidence(numbers: _Numbers, indexes: Array) -> bool:
    """Return whether the exact sums at `indexes` are together too large to be a coincidence."""
    values = numbers.values
    if len(values) > 1:
        size, *counts = abs(values[:, indexes]).sum(axis=1)
        return bool(size > _MAX_COINCIDENTAL_SIZE or max(counts) > _MAX_COINCIDENTAL_STEPS)
    step_count = numbers.count_steps(indexes).sum()
    if not values.min() < 0 < values.max():
        return bool(step_count > _MAX_COINCIDENTAL_STEPS)

    # Signed terms cancel, so their sum is often in the range of the data.
    magnitudes = abs(values[0])
    terms = np.delete(magnitudes, indexes)
    total = magnitudes[indexes].sum()
    if total > terms.max() and step_count > _MAX_COINCIDENTAL_SIGNED_STEPS:
        return True
    step = total / max(step_count, 1)
    window = max(step, 2 * numbers.compute_tolerances(len(terms)).item())
    candidate_count = 1 if indexes[0] in (0, len(magnitudes) - 1) else len(magnitudes)
    probability = candidate_count * window / np.sqrt(2 * np.pi * (terms**2).sum())
    return bool(probability < _MAX_COINCIDENCE_PROBABILITY)


def _find_file_total(numbers: _Numbers) -> int | None:
    """Return the index of a row that is the sum of all other rows, if any."""
    values = numbers.values
    half_sums = values.sum(axis=1, keepdims=True) / 2
    half_tolerances = numbers.compute_tolerances(values.shape[1] - 1) / 2
    is_total = (values >= half_sums - half_tolerances) & (values <= half_sums + half_tolerances)
    indexes = np.flatnonzero(is_total.all(axis=0))
    if not len(indexes) or np.count_nonzero(values[0]) < 3:
        return None
    for index in (indexes[-1], indexes[0]):
        if values[0, index] and _exceeds_coincidence(numbers, np.array([index])):
            return int(index)
    return None


def _find_group_total(numbers: _Numbers) -> int | None:
    """Return the index of a row that is the sum of the other rows of its group, if any."""
    if numbers.codes is None:
        return None
    if numbers.codes.max() > _MAX_GROUP_COUNT:
        rows = np.flatnonzero(numbers.codes <= _MAX_GROUP_COUNT)
        subset = _Numbers(numbers.values[:, rows], numbers.resolutions, numbers.codes[rows])
        subset_index = _find_group_total(subset)
        return None if subset_index is None else int(rows[subset_index])
    values = numbers.values
    codes = numbers.codes.astype(np.intp)
    # Filter on one column with the widest tolerance first, which is faster on long tables.
    residuals = (np.bincount(codes, values[0]) / 2)[codes]
    residuals -= values[0]
    max_residual = numbers.compute_tolerances(len(codes))[0] / 2
    is_candidate = np.abs(residuals, out=residuals) <= max_residual
    indexes = np.flatnonzero(is_candidate & (values[0] != 0))
    if not len(indexes):
        return None
    nonzero_counts = np.bincount(codes, values[0] != 0)
    indexes = indexes[nonzero_counts[codes[indexes]] >= 3]
    sums = np.array([np.bincount(codes, column)[codes[indexes]] for column in values])
    tolerances = numbers.compute_tolerances(nonzero_counts[codes[indexes]] - 1)
    indexes = indexes[(abs(2 * values[:, indexes] - sums) <= tolerances).all(axis=0)]
    if not len(indexes):
        return None

    # Each group is another chance of a coincidence, so either most groups have a total...
    group_count = np.count_nonzero(nonzero_counts >= 3)
    _, first_indexes = np.unique(codes[indexes], return_index=True)
    if 2 * len(first_indexes) > group_count:
        totals = np.sort(indexes[first_indexes])
        return int(totals[0]) if _exceeds_coincidence(numbers, totals) else None
    # ...or one total is unlikely even in that many groups.
    probabilities = group_count / np.maximum(numbers.count_steps(indexes), 1).prod(axis=0)
    index = indexes[[probabilities.argmin()]]
    if probabilities.min() < _MAX_COINCIDENCE_PROBABILITY and _exceeds_coincidence(numbers, index):
        return int(index[0])
    return None


def _find_block_subtotal(numbers: _Numbers) -> int | None:
    """Return the index of the first subtotal, if blocks with subtotals partition the table."""
    values = numbers.values
    row_count = values.shape[1]
    if row_count < 4:
        return None
    # In a table with subtotals, a grand total is a third of the column sum.
    residuals = abs(3 * values[:, [0, -1]] - values.sum(axis=1, keepdims=True))
    is_first, is_last = (residuals <= 2 * numbers.compute_tolerances(row_count)).all(axis=0)
    body = slice(None, -1) if is_last else slice(int(is_first), None)
    for direction in (1, -1):  # Subtotals below their blocks, and then above them.
        body_indexes = _partition_into_blocks(values[:, body][:, ::direction], numbers)
        table_indexes = range(row_count)[body][::direction]
        indexes = np.sort([table_indexes[index] for index in body_indexes])
        if len(indexes) and _exceeds_coincidence(numbers, indexes):
            return int(indexes[0])
    return None


def _partition_into_blocks(values: Array, numbers: _Numbers) -> list[int]:
    """Return the indexes of the subtotals, if `values` consists of blocks that each end in one.

    The search runs backward from the last row.
    """
    prefix_sums = np.zeros(values.shape[1] + 1)
    np.cumsum(values[0], out=prefix_sums[1:])
    subtotal_indexes: list[int] = []
    trivial_block_count = 0
    end = values.shape[1] - 1
    while end >= 0 and len(subtotal_indexes) < _MAX_SUBTOTAL_COUNT:
        target = prefix_sums[end] - values[0, end]
        start = int(np.searchsorted(prefix_sums[:end], target))
        # The subtotal may be rounded, so use the nearest prefix sum.
        if start and target - prefix_sums[start - 1] < prefix_sums[start] - target:
            start -= 1
        block = values[:, start:end]
        residuals = abs(block.sum(axis=1, keepdims=True) - values[:, [end]])
        if (residuals > numbers.compute_tolerances(end - start)).any():
            return []
        subtotal_indexes.append(end)
        trivial_block_count += int(np.count_nonzero(block[0]) < 2)
        end = start - 1
    # Sparse counts also partition into blocks, but trivial ones: a 1 equals the previous 1.
    if 2 * trivial_block_count > len(subtotal_indexes):
        return []
    return subtotal_indexes


def _find_labeled_summary(numbers: _Numbers, cells: pd.DataFrame) -> int | None:
    """Return the index of a row with a summary's label that a second sign confirms, if any."""
    sample_indexes = _get_sample_indexes(len(cells))
    is_labeled = np.zeros(len(cells), dtype=bool)
    column_matches = []
    for _, column in cells.items():
        if column.dtype.kind != "O":
            continue
        sample = column.iloc[sample_indexes].tolist()
        texts = {cell for cell in sample if isinstance(cell, str)}
        strong_labels = set(filter(_STRONG_LABEL.fullmatch, texts))
        if strong_labels and any(_RATING_LABEL.fullmatch(text.strip()) for text in texts):
            strong_labels = {label for label in strong_labels if "average" not in label.lower()}
        labels = strong_labels.union(filter(_WEAK_LABEL.search, texts))
        if labels:
            has_label = column.isin(labels).to_numpy()
            is_labeled |= has_label
            indexes = np.flatnonzero(has_label)
            column_matches.append((indexes, column.iloc[indexes], strong_labels))

    for indexes, row_labels, strong_labels in column_matches:
        is_confirmed = _confirm_by_value(numbers, indexes, is_labeled)
        for label in strong_labels:
            has_label = row_labels.isin([label]).to_numpy()
            is_confirmed[has_label] |= _is_unique_in_groups(numbers, indexes[has_label])
        if is_confirmed.any():
            return int(indexes[is_confirmed][0])
    return len(cells) - 1 if _ends_in_sd(numbers, cells) else None


def _ends_in_sd(numbers: _Numbers, cells: pd.DataFrame) -> bool:
    """Return whether the last row is labeled "SD", and is that of the other rows."""
    texts = [cell for cell in cells.iloc[-1] if isinstance(cell, str)]
    if len(cells) < 3 or not any(map(_SD_LABEL.fullmatch, texts)):
        return False
    column = numbers.values[0]
    return bool(abs(column[-1] - column[:-1].std(ddof=1)) <= numbers.resolutions[0, 0] / 2)


def _is_unique_in_groups(numbers: _Numbers, indexes: Array) -> bool:
    """Return whether the rows at `indexes` are one row, or one of several in each of their groups.

    A level of a categorical column repeats.
    """
    if len(indexes) == 1 or numbers.codes is None:
        return len(indexes) == 1
    codes = numbers.codes[indexes]
    return bool(np.bincount(codes).max() == 1 and np.bincount(numbers.codes)[codes].min() >= 3)


def _confirm_by_value(numbers: _Numbers, indexes: Array, is_labeled: Array) -> Array:
    """Return whether each row at `indexes` summarizes the unlabeled rows, by the first column."""
    column = numbers.values[0]
    row_values = column[indexes]
    is_data = ~is_labeled
    data = column[is_data]
    if len(data) < 2:
        return np.zeros(len(indexes), dtype=bool)

    def is_near_sum(totals: Array, sums: Array) -> Array:
        bounds = np.sort([sums / _MAX_SIZE_RATIO, sums * _MAX_SIZE_RATIO], axis=0)
        return np.asarray((totals != 0) & (bounds[0] <= totals) & (totals <= bounds[1]))

    def match_partition(data_codes: Array, row_codes: Array) -> Array:
        length = int(row_codes.max()) + 1
        counts = np.bincount(data_codes, minlength=length)[row_codes]
        sums = np.bincount(data_codes, data, minlength=length)[row_codes]
        is_mean = abs(row_values * counts - sums) < mean_tolerance * counts
        return np.asarray((counts >= 2) & (is_near_sum(row_values, sums) | is_mean))

    # A mean is a sign only if few data rows would match it too.
    mean_tolerance = min(numbers.resolutions[0, 0] / 2, data.std() / 20)
    is_confirmed = is_near_sum(row_values, data.sum())
    # Totals by a column that is not read, such as one for each arm, add up to the grand total.
    if 2 * len(indexes) <= len(data):
        is_confirmed |= is_near_sum(row_values.sum(), data.sum())

    # Small blocks and groups match by chance, so most labeled rows must match.
    block_codes = np.cumsum(is_labeled)
    partitions = [
        (block_codes[is_data], block_codes[indexes] - 1),  # The block above each row.
        (block_codes[is_data], block_codes[indexes]),  # The block below it.
    ]
    if numbers.codes is not None:
        partitions.append((numbers.codes[is_data], numbers.codes[indexes]))
    for data_codes, row_codes in partitions:
        is_match = match_partition(data_codes, row_codes)
        if is_match.mean() >= 0.5:
            is_confirmed |= is_match
    return is_confirmed
