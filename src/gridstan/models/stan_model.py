"""A user's Stan program, whose log density Stan itself evaluates for the grid."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import override

import numpy as np
import pandas as pd

from gridstan.distributions.transforms import Support
from gridstan.errors import InputError, ParameterError
from gridstan.formatting import format_list, format_value
from gridstan.models.coordinates import Coordinates, validate_coordinates
from gridstan.models.log_density import LogDensitySpec, Point, format_point
from gridstan.models.model import Model, StanProblem
from gridstan.stan.data import validate_data
from gridstan.stan.declarations import Declarations
from gridstan.stan.program import Program, read_program
from gridstan.typing import Array, Record
from gridstan.validation import create_parameter_error

# Where to test whether a program allows values beyond `support`, in multiples of the bound's
# distance from a typical value. Steps are 9% apart, which is how well its own bound is found.
_OUTSIDE_DISTANCES = np.geomspace(1e-6, 1e9, 400)
_MIN_STEP_ULPS = 16  # So that no step rounds back onto the bound.
_BATCH_SIZE = 2**18  # Large, since each batch starts a process.
_MAX_LISTED_VALUES = 10  # Of one data variable, in the description.


def _describe_data_variable(name: str, value: object) -> str:
    if not isinstance(value, np.ndarray):
        return f"{name} = {format_value(value)}"
    if value.size > _MAX_LISTED_VALUES:
        return f"{name} ({' × '.join(map(str, value.shape))} values)"
    return f"{name} = {value.tolist()}"


@dataclass(frozen=True, eq=False, repr=False)
class StanModel(Model):
    """A program with validated data. It has a grid if `supports` is not empty."""

    source: Program
    data: Record
    supports: Mapping[str, Support]
    coordinates: Coordinates

    function = "stan_model"
    title = "Stan"
    prior_unavailable_reason = (
        "Stan drops constants from a program's density, and does not separate the prior from the "
        "likelihood. Write the model with custom_model."
    )

    @property
    @override
    def description(self) -> Mapping[str, str]:
        data = (_describe_data_variable(name, value) for name, value in self.data.items())
        return {
            "Program": self.source.name,
            "Parameters": format_list(self.source.parameters) or "none",
            "Data": format_list(data, 12) or "none",
        }

    @property
    @override
    def notes(self) -> list[str]:
        return self.source.describe_changed_files()

    @property
    @override
    def stan(self) -> StanProblem:
        return StanProblem(self.source, self.data, coordinates=self.coordinates)

    @property
    @override
    def densities(self) -> Sequence[LogDensitySpec] | None:
        return [self._create_density()] if self.supports else None

    def _create_density(self) -> LogDensitySpec:
        return LogDensitySpec(
            self.supports,
            self._compute_log_density,
            may_be_multimodal=True,
            may_have_spikes=True,
            batch_size=_BATCH_SIZE,
            find_outside_regions=self._find_outside_regions,
            create_nan_error=self._create_nan_error,
        )

    def _compute_log_density(self, point: Point) -> Array:
        from gridstan.stan.log_prob import evaluate_log_density  # It imports CmdStanPy.

        # Stan cannot evaluate on a bound, so clip to the grid's closest approach.
        columns = [
            np.clip(point[name].value, *support.get_evaluable_range())
            for name, support in self.supports.items()
        ]
        return evaluate_log_density(self.source, self.data, np.column_stack(columns))

    def _create_nan_error(self, values: Mapping[str, Array]) -> InputError:
        from gridstan.stan.log_prob import describe_rejection, find_accepted_prefix

        # Some points are NaN only because their batch had a rejected point, so find one of those.
        points = np.column_stack([values[name] for name in self.supports])
        index = len(find_accepted_prefix(self.source, self.data, points)) % len(points)
        location = format_point({name: value[index:] for name, value in values.items()})
        return ParameterError(
            "support",
            f"disagrees with the program, which has no density at {location}. Make support match "
            "the program's bounds, and mark other impossible values with "
            "target += negative_infinity(), not reject()."
            + describe_rejection(self.source, self.data, points[index]),
        )

    def _find_outside_regions(
        self, typical_point: Mapping[str, float]
    ) -> Sequence[tuple[str, LogDensitySpec]]:
        from gridstan.stan.log_prob import find_accepted_prefix

        regions = []
        typical_row = [typical_point[name] for name in self.supports]
        for column, (name, support) in enumerate(self.supports.items()):
            for bound, direction in ((support.lower, -1), (support.upper, 1)):
                if np.isinf(bound):
                    continue
                distances = abs(bound - typical_point[name]) * _OUTSIDE_DISTANCES
                distances = np.maximum(distances, _MIN_STEP_ULPS * np.spacing(abs(bound)))
                points = np.tile(typical_row, (len(distances), 1))
                points[:, column] = bound + direction * distances
                accepted = find_accepted_prefix(self.source, self.data, points)
                if not len(accepted):
                    continue
                end = direction * np.inf if len(accepted) == len(points) else accepted[-1, column]
                supports = {**self.supports, name: Support(*sorted([bound, end]))}
                regions.append((name, replace(self, supports=supports)._create_density()))
        return regions

    @property
    def _arguments(self) -> Record:
        bounds = {name: (support.lower, support.upper) for name, support in self.supports.items()}
        return {
            "data": self.data,
            "support": bounds or None,
            "coords": self.coordinates.coords,
            "dims": self.coordinates.dims,
        }

    @property
    @override
    def fingerprint_content(self) -> object:
        return {"source": self.source.text}, self._arguments, None

    @override
    def to_record(self) -> Record:
        declarations = self.source.declarations  # Stored so that loading needs no parser.
        program = {
            "name": self.source.name,
            "text": self.source.text,
            "has_includes": self.source.has_includes,
            "declarations": {
                "data": declarations.data,
                "parameters": declarations.parameters,
                "transformed": declarations.transformed,
                "generated": declarations.generated,
                "functions": declarations.functions,
                "sizes": declarations.sizes,
            },
        }
        return {"function": self.function, "program": program, "arguments": self._arguments}

    @classmethod
    @override
    def from_record(cls, record: Record) -> StanModel:
        declarations = record["program"]["declarations"]
        program = Program(
            name=record["program"]["name"],
            text=record["program"]["text"],
            has_includes=record["program"]["has_includes"],
            parameters=tuple(declarations["parameters"]),
            declarations=Declarations(
                data=declarations["data"],
                parameters=declarations["parameters"],
                transformed=declarations["transformed"],
                generated=declarations["generated"],
                functions=declarations["functions"],
                sizes=declarations["sizes"],
            ),
        )
        return stan_model(program, **record["arguments"])  # The keys are its public keywords.


def _validate_bounds(name: str, bounds: tuple[float, float]) -> Support:
    try:
        lower, upper = map(float, bounds)
    except TypeError, ValueError:
        lower = upper = np.nan
    if not lower < upper:
        rule = "be (lower, upper) with lower below upper"
        hint = "Use math.inf for an open end."
        raise create_parameter_error(f"support[{name!r}]", rule, bounds, hint)
    return Support(lower, upper)


def _validate_support(
    program: Program, support: Mapping[str, tuple[float, float]]
) -> dict[str, Support]:
    names = program.parameters
    if not 1 <= len(names) <= 3 or program.non_scalar_parameters:
        raise ParameterError(
            "support",
            f"is for one to three scalar parameters, but the program has "
            f"{format_list(names) or 'none'}. Omit support and use MCMC.",
        )
    if not isinstance(support, Mapping) or set(support) != set(names):
        rule = f"have (lower, upper) for exactly {format_list(names)}"
        raise create_parameter_error("support", rule, support)
    code = re.sub(r"//.*|/\*[\s\S]*?\*/", "", program.text)
    if re.search(r"\bjacobian\s*\+=|_jacobian\s*\(", code):
        raise ParameterError(
            "support",
            "cannot be used with a program that adds to `jacobian`, which Stan omits from the "
            "density on the constrained scale. Add to `target` instead.",
        )
    return {name: _validate_bounds(name, support[name]) for name in names}


def stan_model(
    source: str | os.PathLike[str] | Program,
    data: Mapping[str, object] | pd.DataFrame | str | os.PathLike[str] | None = None,
    *,
    support: Mapping[str, tuple[float, float]] | None = None,
    coords: Mapping[str, Iterable[str | int | float]] | None = None,
    dims: Mapping[str, Sequence[str]] | None = None,
) -> StanModel:
    """Define a model from your own Stan program.

    The program and the data are checked and copied now. Nothing compiles until the first fit.

    Parameters
    ----------
    source : str or path
        The path of a .stan file, or the program's text.
    data : mapping, DataFrame or path, optional
        The program's data by name, or the path of a JSON file in Stan's format.
    support : mapping of str to (float, float), optional
        The lower and upper bound of each of one to three scalar parameters. With it, `fit_grid`
        can evaluate the program's density.
    coords : mapping of str to sequence, optional
        The labels of each named dimension, as in ArviZ: ``{"city": ["Leeds", "York"]}``.
    dims : mapping of str to sequence of str, optional
        The dimensions of each variable, as in ArviZ. With ``{"alpha": ["city"]}``, `alpha[1]` is
        shown as `alpha[Leeds]`.

    Returns
    -------
    Model
        The model, to pass to `fit_mcmc`, or with `support` to `fit_grid`.

    Raises
    ------
    InputError
        If the program has a syntax error, or the data do not match its declarations.

    Examples
    --------
    >>> import gridstan as gs
    >>> program = '''
    ... data { int y; }
    ... parameters { real<lower=0, upper=1> theta; }
    ... model { y ~ binomial(10, theta); }
    ... '''
    >>> gs.stan_model(program, {"y": 9})
    Stan model
      Program: program
      Parameters: theta
      Data: y = 9
    """
    program = read_program(source)
    supports = {} if support is None else _validate_support(program, support)
    values = validate_data(program, data)
    coordinates = validate_coordinates(program, values, coords, dims)
    if isinstance(data, Mapping | pd.DataFrame):
        values = coordinates.align_data(data, values)
    return StanModel(program, values, supports, coordinates)
