"""Read a Stan program, expand its includes, and check its syntax with the available engine."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path

from gridstan.errors import InputError, ParameterError, StanError
from gridstan.stan.declarations import COMMENT_OR_STRING, Declarations, read_declarations
from gridstan.validation import create_parameter_error, validate_choice

ENGINE_TITLES = {"cmdstan": "CmdStan", "stanli": "stanli"}
STANLI_VERSION = "0.24"  # Must match pyproject.toml.

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
PROGRAM_DIRECTORY = _PACKAGE_DIRECTORY / "programs"  # In a wheel.
if not PROGRAM_DIRECTORY.is_dir():
    PROGRAM_DIRECTORY = _PACKAGE_DIRECTORY.parents[1] / "stan"  # In a source checkout.

_MAX_PROGRAM_BYTES = 1_000_000  # A larger file is probably a data file, passed by mistake.
_THREADED_FUNCTIONS = ("reduce_sum", "reduce_sum_static", "map_rect")
# Comments and strings also match, without the group, so that an #include inside one is skipped.
_INCLUDE = re.compile(rf'{COMMENT_OR_STRING}|#include\s+(?P<file>"[^"]*"|<[^>]*>|\S+)')


def resolve_engine(engine: str | None = None, *, is_built_in: bool = False) -> str:
    """Return `engine`, else GRIDSTAN_ENGINE, else "cmdstan".

    CmdStan cannot be installed on Windows, so built-in programs default to stanli there. A user's
    program never does, because stanli miscompiles some valid programs.
    """
    if engine is not None:
        return validate_choice("engine", engine, ENGINE_TITLES)
    if default_engine := os.environ.get("GRIDSTAN_ENGINE"):
        return validate_choice("GRIDSTAN_ENGINE", default_engine, ENGINE_TITLES)
    return "stanli" if is_built_in and sys.platform == "win32" else "cmdstan"


@cache
def has_supported_stanli() -> bool:
    """Return whether the tested minor version of stanli, `STANLI_VERSION`, is installed."""
    try:
        return metadata.version("stanli").startswith(f"{STANLI_VERSION}.")
    except metadata.PackageNotFoundError:
        return False


def require_stanli() -> None:
    """Raise a `StanError` unless the supported version of stanli is installed."""
    if not has_supported_stanli():
        raise StanError(
            f"engine is 'stanli', but stanli {STANLI_VERSION} is not installed. Run "
            f"`pip install 'stanli=={STANLI_VERSION}.*'`, or use engine='cmdstan'."
        )


@lru_cache(maxsize=32)
def compile_stanli_mir(text: str) -> str:
    """Parse `text` into the intermediate representation (MIR) that stanli runs.

    The cache lets a fit reuse the result of the syntax check.
    """
    import stanli

    return str(stanli.stan_to_mir(text))


def _check_with_stanli(text: str, name: str, include_directory: Path | None) -> None:
    import stanli

    try:
        if include_directory is None:
            compile_stanli_mir(text)
        else:
            stanli.stan_to_mir(text, include_paths=[include_directory])
    except RuntimeError as error:
        # Other errors are limitations of stanli, which matter only if it runs the program.
        if match := re.search(r"(?s)(Syntax|Semantic) error.*", str(error)):
            message = match[0].strip().replace("'string', line", f"'{name}', line")
            raise InputError(message) from None


def _check_with_stanc(text: str, name: str, include_directory: Path | None) -> None:
    from gridstan.stan.install import require_toolchain

    stanc = require_toolchain().stanc
    result = subprocess.run(
        [stanc, "--info", "--include-paths=.", f"--filename-in-msg={name}", "-"],
        input=text,
        cwd=include_directory,  # stanc would split the path at a comma in --include-paths.
        env={},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if result.returncode:
        raise InputError(result.stderr.strip() or "stanc crashed. Run `gridstan setup --remove`.")


def _check_syntax(text: str, name: str, include_directory: Path | None = None) -> None:
    """Raise an `InputError` with the parser's full message if `text` is not a valid program."""
    if "\0" in text:  # A C parser would treat it as the end of the text.
        raise InputError(f"{name} contains a NUL character. Save the program as UTF-8 text.")
    if has_supported_stanli():
        _check_with_stanli(text, name, include_directory)
    elif resolve_engine() == "stanli":
        require_stanli()
    else:
        _check_with_stanc(text, name, include_directory)


@dataclass(frozen=True)
class Program:
    """A Stan program as self-contained text, with its declarations."""

    name: str
    text: str
    parameters: tuple[str, ...]
    is_built_in: bool = False  # A built-in is never parsed, because its model lists the variables.
    declarations: Declarations = field(default_factory=Declarations)
    has_includes: bool = False
    files: Mapping[Path, bytes] = field(default_factory=dict)  # The contents when they were read.

    @property
    def non_scalar_parameters(self) -> list[str]:
        """The names of the parameters that are not real scalars."""
        return [
            name
            for name, declaration in self.declarations.parameters.items()
            if declaration != {"type": "real", "dimensions": 0}
        ]

    @property
    def can_use_threads(self) -> bool:
        """Whether the program calls a function that supports within-chain parallelism."""
        return any(name in self.declarations.functions for name in _THREADED_FUNCTIONS)

    def describe_changed_files(self) -> list[str]:
        """Return one note per source file that was modified or deleted after it was read."""
        return [
            f"'{path.name}' has changed or was deleted since the model was created, and this fit "
            "uses the earlier version. Call stan_model again to reload it."
            for path, content in self.files.items()
            if _try_read_bytes(path) != content
        ]

    def add_source_location(self, message: str) -> str:
        """Replace the locations in Stan's runtime `message` with the file name and source line."""
        source = f"'{self.name}'"
        if self.has_includes:
            source += ", with its includes expanded"

        def format_location(match: re.Match[str]) -> str:
            line = self.text.split("\n")[int(match[1]) - 1].strip()
            return f"(in {source}, line {match[1]}: {line[:200]})"

        return re.sub(r"\(in '[^']*', line (\d+),[^)]*\)", format_location, message)

    def create_initialization_error(self, reasons: str) -> InputError:
        """Return the error for a log density that Stan rejected at every initial point."""
        return InputError(
            f"Stan found no starting values for {self.name}. Check that the parameters' bounds "
            "match their distributions and that the data are within the support, or pass inits."
            f"\n{reasons}"
        )

    def create_startup_error(self, reasons: str) -> InputError:
        """Return the error for data, inits or indices that Stan rejected before sampling."""
        return InputError(
            f"Stan failed to initialize {self.name}. Check data, inits, and the declared sizes and "
            f"indices.\n{reasons}"
        )


def _try_read_bytes(path: Path) -> bytes:
    """Return the content of `path`, or b"" if it is unreadable or not a regular file (a pipe)."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


@cache
def load_built_in_program(name: str, parameters: tuple[str, ...]) -> Program:
    """Read the file `name` from `PROGRAM_DIRECTORY` and expand its includes, without parsing."""
    text = (PROGRAM_DIRECTORY / name).read_text()
    text = re.sub(
        r"#include (\S+)\n", lambda match: (PROGRAM_DIRECTORY / match[1]).read_text(), text
    )
    return Program(name, text, parameters, is_built_in=True)


def read_text(name: str, path: Path, max_bytes: int = _MAX_PROGRAM_BYTES) -> str:
    """Read the UTF-8 file at `path`, which is the value of the parameter `name`."""
    try:
        if path.stat().st_size <= max_bytes:
            return path.read_text(encoding="utf-8-sig")
        problem = f"exceeds the limit of {max_bytes / 1e6:,.0f} MB. Check the path"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}. Check the path"
    except UnicodeDecodeError:
        problem = "is not UTF-8. Save it as UTF-8"
    raise ParameterError(name, f"file '{path}' {problem}.")


def _expand_includes(
    text: str, directory: Path, included_paths: list[Path], ancestors: tuple[Path, ...] = ()
) -> str:
    """Expand the includes of `text` recursively, and append their paths to `included_paths`."""

    def expand_match(match: re.Match[str]) -> str:
        if not match["file"]:
            return match[0]
        path = directory / match["file"].strip('"<>').lstrip("/")  # stanc has no absolute paths.
        if path.suffix == ".stanfunctions" and path.resolve() in map(Path.resolve, included_paths):
            return ""  # Stan 2.40 includes such a file only once.
        if path in ancestors:
            raise InputError(f"'{path}' includes itself. Remove the circular #include.")
        included_paths.append(path)
        content = read_text("#include", path)
        return _expand_includes(content, directory, included_paths, (*ancestors, path)) + "\n"

    return _INCLUDE.sub(expand_match, text)


def read_program(source: str | os.PathLike[str] | Program) -> Program:
    """Parse `source`, a path or the text of a program. A syntax error has Stan's full message."""
    if isinstance(source, Program):
        return source
    if not isinstance(source, str | os.PathLike) or not source:
        raise create_parameter_error("source", "be a path or the text of a Stan program", source)
    has_stan_syntax = isinstance(source, str) and re.search(r"[{\n]|#include", source)
    if has_stan_syntax and not os.path.isfile(source):  # noqa: PTH113
        text = str(source)
        path = Path("program")  # Sets the name, and resolves includes in the working directory.
        source_paths = []
    else:
        path = Path(source).expanduser()
        text = read_text("source", path)
        source_paths = [path]
    included_paths: list[Path] = []
    try:
        expanded_text = _expand_includes(text, path.parent, included_paths)
        _check_syntax(expanded_text, path.name)
    except InputError:
        if included_paths:  # For the unexpanded text, Stan's message names the invalid file.
            _check_syntax(text, path.name, path.parent)
        raise
    declarations = read_declarations(expanded_text)
    return Program(
        path.name,
        expanded_text,
        tuple(declarations.parameters),
        declarations=declarations,
        has_includes=bool(included_paths),
        files={file.absolute(): _try_read_bytes(file) for file in source_paths + included_paths},
    )
