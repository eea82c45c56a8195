"""Write a report to a file."""

import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import cast

from gridstan.analysis.diagnose import FitLike, as_fit
from gridstan.atomic import write_atomically
from gridstan.errors import ParameterError
from gridstan.plots.selection import parse_named_fits
from gridstan.report.fits import build_fits_page, build_models_page
from gridstan.report.options import ReportOptions
from gridstan.report.overwrite import read_previous_report
from gridstan.report.page import encode_csv

_USAGE_HINT = "Pass a path and then fits: write_report('a.html', fit)."


def write_report(
    path: str | os.PathLike[str],
    *fits: FitLike | Mapping[str, FitLike],
    title: str | None = None,
    baseline: Hashable | None = None,
    lower_is_better: bool = False,
    per: float | None = None,
    predict: float | None = None,
) -> Path:
    """Write one self-contained HTML report on one or more fits.

    The report opens with the decision, and then gives the diagnosis, the results and the technical
    details. The full ranking of many groups is written beside it: `sellers_ranking.csv` for
    `sellers.html`. Only an empty file, an earlier report and its unedited ranking are overwritten.

    Parameters
    ----------
    path : str or path
        The HTML file to write. Missing directories are created.
    *fits : Fit, xarray.DataTree, cmdstanpy.CmdStanMCMC or mapping
        Fits of one model, which are checked against each other; the first gives the results. Or
        one mapping of names to fits of different models, whose answers are shown side by side.
    title : str, optional
        The heading of the page. The default describes the analysis.
    baseline : hashable, optional
        The label of the group that the others are compared with. The default is a group labeled
        "control" or "baseline", or else the first that has data. Requires two groups with data.
    lower_is_better : bool, default False
        Whether the best group is the lowest. Requires two groups with data.
    per : float, optional
        Show rates per this many trials or units of exposure. By default, proportions are
        percentages. Requires a built-in model of rates.
    predict : float, optional
        Predict the count in this many more trials (an integer) or units of exposure. Requires a
        built-in model of rates.

    Returns
    -------
    pathlib.Path
        The HTML file that was written.

    Raises
    ------
    InputError
        If an option is invalid or does not apply to the model, or if any other existing file
        would be overwritten. Nothing is written in either case.

    Examples
    --------
    >>> import gridstan as gs
    >>> fit = gs.fit_exact(gs.beta_binomial([120, 170], 1000, groups=["control", "new"]))
    >>> path = gs.write_report("checkout.html", fit, title="Checkout")
    >>> "The data clearly favour new over control" in path.read_text(encoding="utf-8")
    True
    """
    if not isinstance(path, str | os.PathLike):
        detail = f"must be a file path, got type {type(path).__name__}. {_USAGE_HINT}"
        raise ParameterError("path", detail)
    inputs_by_name = parse_named_fits(fits)
    inputs = fits if inputs_by_name is None else inputs_by_name.values()
    if not inputs:
        raise ParameterError("fits", f"must contain at least one fit, got none. {_USAGE_HINT}")
    path = Path(path).expanduser()
    previous_report = read_previous_report(path)

    baseline_label = None if baseline is None else str(baseline)
    options = ReportOptions(title, baseline_label, lower_is_better, per, predict)
    converted_fits = [as_fit(fit) for fit in cast(Iterable[FitLike], inputs)]
    if inputs_by_name:
        for fit in converted_fits:
            options.validate(fit.model)
        page = build_models_page(dict(zip(inputs_by_name, converted_fits, strict=True)), options)
    else:
        options.validate(converted_fits[0].model)
        page = build_fits_page(converted_fits, options)

    prefix = f"{path.stem}_"
    tables = {
        path.with_name(f"{prefix}{section.name}.csv"): encode_csv(section.table)
        for section in page.sections
        if section.is_table_external
    }
    for table_path, content in tables.items():
        previous_report.check_table_replaceable(table_path, content)
    html = page.to_html(prefix) + previous_report.format_checksum_comments(tables)
    # Tables first: if writing the page then fails, a retry finds them equal to its own.
    for table_path, content in tables.items():
        write_atomically(table_path, content)
    return write_atomically(path, html.encode())
