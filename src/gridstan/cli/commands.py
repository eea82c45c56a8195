"""Define the commands and their options. NumPy and pandas are imported only when a command runs."""

# The docstring of a command is its --help, in Click's format and not numpydoc's.
# ruff: noqa: D301

import gc
import io
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, override

import click
import lazy_loader
from click import Choice, Option

import gridstan as gs
from gridstan.errors import ElementError, InputError, ParameterError, StanError

if TYPE_CHECKING:
    from gridstan.cli import handlers
else:
    handlers = lazy_loader.load("gridstan.cli.handlers", suppress_warning=True)

_EXIT_RUNTIME_ERROR = 1
_EXIT_INVALID_INPUT = 2
_EXIT_INTERRUPTED = 130  # 128 + SIGINT, as in a shell.


def _parse_path(text: str) -> Path:
    return Path(text).expanduser()  # make does not expand a tilde.


def _validate_encoding(name: str) -> str:
    try:
        b"\n".decode(name, "replace")  # Unlike codecs.lookup, this rejects codecs such as base64.
    except LookupError, ValueError:
        raise InputError(
            "--encoding must be a text encoding, such as utf-8, windows-1252 or utf-16, "
            f"got {name!r}."
        ) from None
    return name


class _Command(click.Command):
    """A command that rejects repeated options, and names options by their flags in errors."""

    @property
    def options(self) -> list[Option]:
        """The parameters that are not positional."""
        return [parameter for parameter in self.params if isinstance(parameter, Option)]

    @override
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click keeps only the last value of a repeated option, unless it has multiple=True.
        options = [option for option in self.options if not option.is_flag]
        collector = click.Command(
            self.name,
            params=[Option(option.opts, nargs=option.nargs, multiple=True) for option in options],
        )
        values_by_name = collector.make_context(
            self.name, list(args), resilient_parsing=True, ignore_unknown_options=True
        ).params
        for option in options:
            values = values_by_name[option.name]
            if len(values) > 1 and not option.multiple:
                raise InputError(
                    f"{option.opts[0]} must be passed at most once, got {len(values)} values "
                    f"({', '.join(map(repr, values))})."
                )
        return super().parse_args(ctx, args)

    @override
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ParameterError as error:
            flags = {option.name: option.opts[0] for option in self.options}
            if error.parameter not in flags:
                raise
            subject = flags[error.parameter]
            if isinstance(error, ElementError):
                subject += f", value {error.index + 1},"
            raise InputError(f"{subject} {error.detail}") from None


_OUT_OPTION = Option(
    ["--out"], type=_parse_path, metavar="DIR", default="results", help="[default: results]"
)
_TITLE_OPTION = Option(["--title"], help="The report's heading.")
_ENGINE_OPTION = Option(
    ["--engine"],
    type=Choice(["cmdstan", "stanli"], case_sensitive=False),
    help="For MCMC. stanli needs no download and no compile. [default: cmdstan]",
)
_ENCODING_OPTION = Option(
    ["--encoding"],
    type=_validate_encoding,
    metavar="NAME",
    default="UTF-8",
    help="The text encoding of --data, such as windows-1252 or utf-16. [default: UTF-8]",
)
_READER_OPTIONS = [
    Option(
        ["--data"],
        type=_parse_path,
        metavar="FILE",
        help="CSV, compressed CSV, Excel, Parquet, or - for a pipe.",
    ),
    _ENCODING_OPTION,
    Option(["--decimal"], type=Choice([".", ","]), help="The decimal mark, if 1.200 is ambiguous."),
    Option(["--exact-labels"], is_flag=True, help="Let North and NORTH be two groups."),
    Option(["--no-totals"], is_flag=True, help="Read a row even if it looks like a total."),
    Option(["--trust-quotes"], is_flag=True, help="Accept quoted cells that resemble rows."),
    Option(["--sheet"], help="The workbook's sheet, if several have the columns."),
]
_GROUP_OPTIONS = [
    Option(["--groups"], help="A label for each row; each label gets its own estimate."),
    Option(["--strata"], help="A label, such as a day, within which the groups are compared."),
    Option(["--clusters"], help="A label, such as a user, for rows that are not independent."),
    Option(["--plain"], is_flag=True, help="Disable every automatic change to the model."),
    Option(["--baseline"], help="The group to beat. [default: control, or the first]"),
    Option(["--lower-is-better"], is_flag=True, help="As for errors, failures or waits."),
]
_RATE_OPTIONS = [
    *_GROUP_OPTIONS,
    Option(["--pool"], is_flag=True, help="Learn the prior from the groups."),
    Option(["--per"], type=float, metavar="N", help="Give rates per N trials or units."),
    Option(
        ["--predict"], type=float, metavar="N", help="Predict the events in N more trials or units."
    ),
]
_FIT_OPTIONS = [
    Option(
        ["--method"],
        type=Choice(["exact", "grid", "mcmc"], case_sensitive=False),
        help="[default: all that apply, compared; for groups, the fastest]",
    ),
    _ENGINE_OPTION,
    Option(["--chains"], type=int, help="[default: 4]"),
    Option(["--iterations"], type=int, help="For each chain, with warm-up. [default: 10000]"),
    Option(["--warmup"], type=int, help="[default: half of the iterations]"),
    Option(["--thin"], type=int, help="Keep one draw in this many. [default: 1]"),
    Option(["--seed"], type=int, help="[default: 89756]"),
    Option(["--adapt-delta"], type=float, help="Increase towards 1 to reduce divergences."),
    Option(["--max-treedepth"], type=int, help="[default: 10]"),
    _TITLE_OPTION,
    _OUT_OPTION,
]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(gs.__version__)
def cli() -> None:
    """Compute Bayesian posteriors by closed form, grid and Stan, checked against each other.

    \b
    Examples:
      gridstan demo
      gridstan beta-binomial --successes 9 --trials 10
      gridstan stan model.stan --data data.json

    Exit status: 0 success, 1 Stan or I/O error, 2 invalid input, 3 written but diagnostics failed.
    """


cli.command_class = _Command


@cli.command("demo")
def run_demo(engine: str | None, out: Path) -> int:
    """Run the reference analysis, and write it up as a lesson.

    Example: gridstan demo --out lesson
    """
    return handlers.write_demo(out, engine)


@cli.command("beta-binomial")
@click.option("--successes", required=True, help="Such as 9 or 3,5; with --data, a column.")
@click.option("--trials", help="Trials. Omit it if each row of a file is one trial.")
@click.option("--alpha", type=float, help="The Beta prior's first shape. [default: 1]")
@click.option("--beta", type=float, help="The Beta prior's second shape. [default: 1]")
def run_beta_binomial(**options: object) -> int:
    """Estimate a proportion, or one for each group.

    \b
    Examples:
      gridstan beta-binomial --successes 9 --trials 10 --alpha 2 --beta 2
      gridstan beta-binomial --data visits.csv --successes bought --groups variant --baseline old
      gridstan beta-binomial --data days.csv --successes bought --trials n --groups arm --strata day
      gridstan beta-binomial --data rats.csv --successes tumours --trials rats --pool
    """
    if options["trials"] is None and options["data"] is None:
        raise ParameterError(
            "trials", "is required without --data, as in --successes 9 --trials 10."
        )
    return handlers.fit_rate_model(gs.beta_binomial, gs.pooled_beta_binomial, options)


@cli.command("gamma-poisson")
@click.option("--counts", required=True, help="Events, such as 2,8; with --data, a column.")
@click.option("--exposure", help="The time or size behind each count. [default: 1]")
@click.option("--shape", type=float, help="The Gamma prior's shape. [default: a weak prior]")
@click.option("--rate", type=float, help="The Gamma prior's rate; its mean is shape / rate.")
def run_gamma_poisson(**options: object) -> int:
    """Estimate a rate of events, or one for each group.

    The default prior is worth one event in a millionth of the smallest exposure: nearly flat,
    in any unit.

    \b
    Examples:
      gridstan gamma-poisson --counts 2,8 --shape 3 --rate 1
      gridstan gamma-poisson --data pumps.csv --counts failures --exposure hours --pool
      gridstan gamma-poisson --counts 48,21 --exposure 9e4 --groups old,new --lower-is-better
    """
    if (options["shape"] is None) != (options["rate"] is None):
        raise InputError("--shape and --rate must be passed together. Pass both or neither.")
    return handlers.fit_rate_model(gs.gamma_poisson, gs.pooled_gamma_poisson, options)


@cli.command("normal-mean")
@click.option("--observations", required=True, help="Such as 7.1,8.9; with --data, a column.")
def run_normal_mean(**options: object) -> int:
    """Estimate a mean, such as of revenue or of time, or one for each group.

    Example: gridstan normal-mean --data orders.csv --observations revenue --groups variant
    """
    return handlers.fit_built_in_model(gs.normal_mean, options)


@cli.command("normal-normal")
@click.option("--observations", required=True, help="Such as 7.1,8.9; with --data, a column.")
@click.option("--sigma", type=float, required=True, help="The known sd of one observation.")
@click.option("--prior-mean", type=float, required=True, help="The Normal prior's mean.")
@click.option("--prior-sd", type=float, required=True, help="The Normal prior's sd.")
def run_normal_normal(**options: object) -> int:
    """Estimate a mean when the sd is known.

    \b
    Example:
      gridstan normal-normal --observations 7.1,8.9 --sigma 1.3 --prior-mean 10 --prior-sd 1.2
    """
    return handlers.fit_built_in_model(gs.normal_normal, options)


@cli.command("plan")
@click.option(
    "--baseline", type=float, required=True, help="The control's proportion, or its mean."
)
@click.option("--lift", type=float, required=True, help="The relative change: 0.05 for +5%.")
@click.option("--sd", type=float, help="The sd of one observation, to plan for a mean.")
@click.option("--power", type=float, default=0.8, help="[default: 0.8]")
def run_plan(baseline: float, lift: float, sd: float | None, power: float) -> int:
    """Compute the size of each of two arms that finds a lift.

    \b
    Examples:
      gridstan plan --baseline 0.1 --lift 0.05
      gridstan plan --baseline 42 --sd 30 --lift 0.05 --power 0.9
    """
    size = gs.plan_sample_size(baseline, lift, sd=sd, power=power)
    noun = "trials" if sd is None else "observations"
    click.echo(
        f"Each arm needs {size:,} {noun} ({2 * size:,} in all).\n"
        f"If the true values are {baseline:g} and {baseline * (1 + lift):g}, the report then names "
        f"the true winner in {100 * power:g}% of tests."
    )
    return 0


@cli.command("stan")
@click.argument("source", type=_parse_path)
@click.option(
    "--data", type=_parse_path, metavar="FILE", help="JSON in Stan's format, or - for a pipe."
)
@click.option(
    "--support",
    type=(str, float, float),
    multiple=True,
    metavar="NAME LOWER UPPER",
    help="Each parameter's bounds, to check the sampler against a grid.",
)
def run_stan(source: Path, support: Sequence[tuple[str, float, float]], **options: object) -> int:
    """Fit your own Stan program.

    \b
    Examples:
      gridstan stan model.stan --data data.json
      gridstan stan model.stan --data data.json --support mu -inf inf --support sigma 0 inf
    """
    return handlers.fit_stan_program(source, support, options)


@cli.command("diagnose")
@click.argument("files", type=_parse_path, nargs=-1, required=True)
def run_diagnose(files: Sequence[Path], title: str | None, out: Path) -> int:
    """Diagnose external draws: CmdStan's CSV files, or an ArviZ netCDF file.

    \b
    Examples:
      gridstan diagnose output_*.csv
      gridstan diagnose draws.nc
    """
    return handlers.diagnose_files(files, title, out)


@cli.command("setup")
@click.option("--remove", is_flag=True, help="Delete gridstan's CmdStan and compiled models.")
def run_setup(remove: bool) -> int:
    """Install Stan now rather than on first use, and list what is installed.

    Example: GRIDSTAN_CACHE=/big/disk gridstan setup
    """
    from gridstan.stan import compilation, install

    if remove:
        messages = [f"Removed {path}" for path in install.remove_cache()]
        click.echo("\n".join(messages) or "Nothing to remove.")
        return 0
    toolchain = install.require_toolchain()
    compilation.prepare_toolchain(toolchain)
    origin = "installed by gridstan" if toolchain.is_managed else "your own"
    cache_directory = install.get_executable_cache_directory()
    model_count = len(list(cache_directory.glob("*/model_*")))
    click.echo(
        f"CmdStan {toolchain.version}, {origin}: {toolchain.cmdstan}\n"
        f"{model_count} compiled models: {cache_directory}\n"
        "`gridstan setup --remove` deletes what gridstan installed and compiled."
    )
    return 0


# In --help, the shared options follow the command's specific options.
run_demo.params += [_ENGINE_OPTION, _OUT_OPTION]
run_beta_binomial.params += _RATE_OPTIONS + _READER_OPTIONS + _FIT_OPTIONS
run_gamma_poisson.params += _RATE_OPTIONS + _READER_OPTIONS + _FIT_OPTIONS
run_normal_mean.params += _GROUP_OPTIONS + _READER_OPTIONS + _FIT_OPTIONS
run_normal_normal.params += _READER_OPTIONS + _FIT_OPTIONS
run_stan.params += [_ENCODING_OPTION, *_FIT_OPTIONS]
run_diagnose.params += [_TITLE_OPTION, _OUT_OPTION]


def run_program() -> None:
    """Run `main` with process-wide settings. This is the entry point of the `gridstan` script."""
    gc.set_threshold(500_000)  # At the default, collection takes a fifth of the import time.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows encodes redirected output in a code page, which lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
    finally:
        gc.freeze()  # Skips the collection at exit, which takes as long again.


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run the command in `arguments`, by default `sys.argv[1:]`, and exit with its status."""
    if arguments is None:
        arguments = sys.argv[1:]
    arguments = list(arguments) or ["--help"]
    command_line = shlex.join(["gridstan", *arguments])  # Reports record it.
    try:
        sys.exit(cli.main(arguments, "gridstan", standalone_mode=False, obj=command_line))
    except click.ClickException as error:
        message = " ".join(error.format_message().split())
        _exit_with_error(_EXIT_INVALID_INPUT, f"{message} See --help.")
    except InputError as error:
        _exit_with_error(_EXIT_INVALID_INPUT, str(error))
    except (StanError, OSError) as error:
        _exit_with_error(_EXIT_RUNTIME_ERROR, str(error))
    except click.Abort:
        _exit_with_error(_EXIT_INTERRUPTED, "Interrupted.")


def _exit_with_error(status: int, message: str) -> NoReturn:
    click.echo(f"gridstan: {message}", err=True)
    sys.exit(status)
