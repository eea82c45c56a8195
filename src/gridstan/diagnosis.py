"""The result of a fit's checks, and the problems that it lists."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from html import escape
from typing import NamedTuple

import pandas as pd

from gridstan.formatting import format_table_html, format_table_text

DRAFT_NOTICE = (
    "This is a draft that CmdStan has not confirmed: stanli miscompiles some valid programs. "
    "To confirm it, fit again with engine='cmdstan' (--engine cmdstan)."
)
FAILURE_HEADLINE = "Do not trust this result."
_EMPTY_TABLE = pd.DataFrame()  # Copying one is several times faster than creating one.


class ProblemCode(StrEnum):
    """The check that found a problem. Saved files store the values."""

    OVERDISPERSION = "overdispersion"
    SIGMA_MISMATCH = "sigma_mismatch"
    SKEWNESS = "skewness"
    DROPPED_GROUP = "dropped_group"  # It has rows, but too few or too uniform to estimate its sd.
    PRIOR_DATA_CONFLICT = "prior_data_conflict"
    PRIOR_DRIVEN_RANKING = "prior_driven_ranking"
    INHERITED = "inherited"  # The prior is an earlier fit that failed.
    GRID = "grid"
    CONVERGENCE = "convergence"
    TRANSITIONS = "transitions"  # Divergences, or a low E-BFMI.
    NON_FINITE = "non_finite"
    HEAVY_TAIL = "heavy_tail"
    UNCLASSIFIED = "unclassified"  # From a file format that stored only messages.


class Problem(NamedTuple):
    """A failed check. Code branches on `code`; `message` is only for display."""

    code: ProblemCode
    message: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diagnosis:
    """Whether to trust a fit, and why. `diagnose(fit)` and `fit.diagnosis` return one.

    Attributes
    ----------
    ok : bool
        True if there is no problem. This is also the truth value of the diagnosis.
    problems : list of str
        One message for each failed check, with its fix.
    notes : list of str
        Remarks that do not fail the fit.
    table : pandas.DataFrame
        The diagnostics of each parameter; empty for a closed form.
    headline : str
        The result in one line.

    Examples
    --------
    >>> import gridstan as gs
    >>> gs.fit_exact(gs.beta_binomial(9, 10)).diagnosis.headline
    'Passed: this is the closed form.'
    """

    pass_message: str = ""  # What was checked; displayed if there is no failure.
    failures: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    table: pd.DataFrame = field(default_factory=_EMPTY_TABLE.copy)
    is_draft: bool = False  # True for stanli's draws of a user's program.

    @property
    def problems(self) -> list[str]:
        """The message of each failed check."""
        return [failure.message for failure in self.failures]

    @property
    def ok(self) -> bool:
        """True if no check failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    @property
    def headline(self) -> str:
        """The result in one line."""
        if self.is_draft and self.ok:
            return f"{DRAFT_NOTICE} Diagnostics: {self.pass_message}"
        if self.is_draft:
            return f"{FAILURE_HEADLINE} {DRAFT_NOTICE}"
        if self.ok:
            return f"Passed: {self.pass_message}"
        return FAILURE_HEADLINE

    def merge(self, *others: Diagnosis) -> Diagnosis:
        """Return this diagnosis with the failures and notes of `others` appended."""
        parts = (self, *others)
        failures = [failure for part in parts for failure in part.failures]
        notes = [note for part in parts for note in part.notes]
        return replace(self, failures=failures, notes=notes)

    def to_text(self) -> str:
        """Format the headline, problems and notes as plain text."""
        problems = [f"- {problem}" for problem in self.problems]
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([self.headline, *problems, *notes])

    def to_html(self) -> str:
        """Format the headline, problems and notes as an HTML block."""
        items = [*self.problems, *(f"Note: {note}" for note in self.notes)]
        details = "".join(f"<li>{escape(item)}</li>" for item in items)
        color = "#009e73"
        if not self.ok:
            color = "#d55e00"
        elif self.is_draft:
            color = "#e69f00"
        style = f"border-left:4px solid {color};padding:.2em .8em;margin:.5em 0"
        body = f"<b>{escape(self.headline)}</b>" + (details and f"<ul>{details}</ul>")
        return f'<div class="tex2jax_ignore" style="{style}">{body}</div>'

    def __repr__(self) -> str:
        if self.table.empty:
            return self.to_text()
        return f"{self.to_text()}\n{format_table_text(self.table)}"

    def _repr_html_(self) -> str:
        if self.table.empty:
            return self.to_html()
        return self.to_html() + format_table_html(self.table)
