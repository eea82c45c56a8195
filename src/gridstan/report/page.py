"""The content of a report, and its rendering as one self-contained HTML file."""

import base64
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import jinja2
import pandas as pd

from gridstan import __version__
from gridstan.fit import Fit
from gridstan.formatting import format_table_html
from gridstan.mcmc.fit import McmcFit

if TYPE_CHECKING:  # The command line imports this module before it validates its input.
    from matplotlib.figure import Figure

_LIBRARIES = ("cmdstanpy", "arviz-stats", "numpy", "scipy", "pandas", "matplotlib")
_FORMULA_PREFIXES = tuple("=+-@\t\r")
_MAX_SETTING_LENGTH = 200


def _escape_formula(label: object) -> object:
    """Quote a label that a spreadsheet would evaluate as a formula."""
    if isinstance(label, str) and label.startswith(_FORMULA_PREFIXES):
        return f"'{label}"
    return label


def encode_csv(table: pd.DataFrame) -> bytes:
    """Encode `table` as UTF-8 CSV that is safe to open in a spreadsheet."""
    return str(table.rename(index=_escape_formula).to_csv()).encode()


@dataclass
class Section:
    """A titled text, with an optional figure and table."""

    name: str  # The stem of the figure's and the table's files.
    title: str
    text: str  # Each line is a paragraph.
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    max_rows: int = 100  # Of `table`, on the page.
    code: str = ""  # Displayed above `text`.
    part_heading: str = ""  # Set if this section starts a part of the page.
    cells: pd.DataFrame | None = None  # Formatted text that the page displays instead of `table`.
    is_table_external: bool = False  # If True, the page only names the file that holds `table`.

    @cached_property
    def png(self) -> bytes:
        """The rendered figure."""
        from gridstan.plots.layout import use_report_style

        with use_report_style():  # Ticks and fonts read the style at render time.
            return bytes(cast(Any, self.figure).render_png())  # A method of our subclass of Figure.


class Findings(NamedTuple):
    """What a page says about the results of one fit."""

    default_title: str
    answer: Sequence[str]  # The two or three opening sentences.
    sections: Iterable[Section] = ()  # Lazy, since a page on several models draws none of them.
    displayed_labels: Sequence[str] = ()
    leader: str | None = None  # The label of the best group.


def _describe_provenance(fit: Fit) -> list[tuple[str, str]]:
    rows = []
    if fit.model:
        rows = [("Model", fit.model.title), *fit.model.description.items()]
    rows.append(("Method", fit.method_description))
    if isinstance(fit, McmcFit) and fit.settings:
        items = (f"{name} = {value}"[:_MAX_SETTING_LENGTH] for name, value in fit.settings.items())
        rows.append(("Stan settings", ", ".join(items)))
    return rows


@dataclass
class Page:
    """Everything that the template `page.html` renders."""

    title: str
    answer: Sequence[str]  # The opening paragraphs.
    sections: Sequence[Section]
    fits: Sequence[Fit]
    headline: str = ""  # The result of all checks, in one line.
    problems: Sequence[str] = ()
    notes: Sequence[str] = ()
    inputs: dict[str, str] = field(default_factory=dict)  # The first rows of the provenance.
    fit_names: Sequence[str] = ()  # Set if the fits are of different models.
    prediction_text: str = ""  # The prediction of new data, as a sentence.

    @property
    def is_draft(self) -> bool:
        """Whether any fit is a draft."""
        return any(fit.diagnosis.is_draft for fit in self.fits)

    @property
    def provenance(self) -> list[tuple[str, str]]:
        """The labeled inputs, settings and versions that reproduce the results."""
        rows = list(self.inputs.items())
        prefixes = [f"{name}: " for name in self.fit_names] or [""] * len(self.fits)
        for prefix, fit in zip(prefixes, self.fits, strict=True):
            rows += [(prefix + key, text) for key, text in _describe_provenance(fit)]
        versions = [
            f"gridstan {__version__}",  # First: overwrite.py recognizes a report by this row.
            f"Python {platform.python_version()}",
            *(f"{name} {metadata.version(name)}" for name in _LIBRARIES),
        ]
        return [*dict.fromkeys(rows), ("Versions", ", ".join(versions))]

    def _collect_programs(self) -> dict[str, str]:
        """Return the name of each sampled or user-written Stan program, by its text."""
        models = [fit.model for fit in self.fits if isinstance(fit, McmcFit) and fit.model]
        models += [
            fit.model
            for fit in self.fits
            if fit.model and fit.model.stan and not fit.model.stan.program.is_built_in
        ]
        return {model.program.text: model.program.name for model in models}

    def to_html(self, prefix: str = "") -> str:
        """Render the page. `prefix` starts the file name of each external table."""
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
        environment.filters["format_table"] = format_table_html
        template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
        return environment.from_string(template).render(
            page=self, programs=self._collect_programs(), prefix=prefix
        )
