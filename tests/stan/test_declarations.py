"""Declaration parsing, compared with `stanc --info`, and include expansion."""

import ast
import json
import re
import subprocess
from contextlib import suppress

import pytest
from helpers import PROJECT_ROOT

import gridstan as gs
from gridstan.stan import program as program_module
from gridstan.stan.declarations import Declarations
from gridstan.stan.install import require_toolchain
from gridstan.stan.program import read_program
from gridstan.stan.shape_checks import instrument_with_shape_checks

EDGE_CASE_PROGRAM = """
/* data { int hidden; } */
functions {
  real twice(real x);
  real twice(real x) { return 2 * fabs_(x); }
  real fabs_(real x) { return is_nan(x) ? 0 : abs(x); }
  tuple(real, array[] int) both(tuple(real, int) t) { return (t.1, {t.2}); }
  real own_lpdf(real y, real m) { return normal_lupdf(y | m, 1) + normal_lcdf(y | m, 2); }
}
data {
  int<lower=0> N, M;  // real commented;
  array[N, max({1, M})] row_vector<lower=(N > 1 ? 0 : -1), upper=sum({N, 2})>[3] rows_;
  array[2] tuple(real<lower=0>, array[N] tuple(int, complex_matrix[2, 2])) nested;
  tuple(real<lower=0, upper=1>, tuple(vector<lower=0, upper=N>[2], int)) bounded;
  tuple(real,) lone; complex z; complex_vector[2] zs; complex_row_vector[2] zr;
  cov_matrix[2] a; corr_matrix[2] b; cholesky_factor_cov[3, 2] c; cholesky_factor_corr[2] d;
  ordered[2] e; positive_ordered[2] f; simplex[2] g; unit_vector[2] h; sum_to_zero_vector[2] i;
  sum_to_zero_matrix[2, 2] j; row_stochastic_matrix[2, 2] k; column_stochastic_matrix[2, 2] l;
}
transformed data { real unseen = pi(); print("} parameters { real no; // "); }
parameters { real<offset=1e-3, multiplier=2.> x, y; matrix<upper=x>[2, 2] m; }
transformed   parameters {
  array[2] real p = {x, y}, q = {1, 2};
  { real local = 1; }
  if (x > 0) { real inner = 1; } else p = {fmin(x, 1), 2};
  profile("real r;") { real profiled = 2; }
  for (n in 1:2) { p[n] = 1; } vector[2] after_loop = [x, y]';
}
model { x ~ own(0); y ~ normal(0, 1) T[0, ]; target += (twice(x)) + target(); }
generated quantities { ; int s = x < 1, t = y > 2; while (s < 0) { s += 1; } real u = exp(1); }
"""


def collect_programs():
    """Return the Stan files, and the strings in the tests and docs that contain a Stan block."""
    files = [*(PROJECT_ROOT / "stan").rglob("*.stan"), *(PROJECT_ROOT / "tests").rglob("*.stan")]
    texts = {
        node.value
        for path in (PROJECT_ROOT / "tests").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    for page in (PROJECT_ROOT / "README.md", *(PROJECT_ROOT / "docs").glob("*.md")):
        texts |= {
            match[1] for match in re.findall(r'(?s)(```stan|""")(.*?)(?:```|""")', page.read_text())
        }
    block_pattern = r"(data|parameters|model|quantities)\s*\{"
    programs = [text for text in texts if re.search(block_pattern, text) and "#include" not in text]
    return [*files, *sorted(programs)]


def run_stanc_info(source):
    """Return the declarations that `stanc --info` reports, or None if it rejects `source`."""
    is_text = isinstance(source, str)
    result = subprocess.run(
        [require_toolchain().stanc, "--info", "--include-paths=.", "-"],
        input=source if is_text else source.read_text(),
        cwd=None if is_text else source.parent,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        return None
    info = json.loads(result.stdout)
    derived = (tuple(info[block]) for block in ("transformed parameters", "generated quantities"))
    return Declarations(info["inputs"], info["parameters"], *derived, tuple(info["functions"]))


@pytest.mark.stan
def test_declarations_match_stanc_info():
    expected = {source: run_stanc_info(source) for source in collect_programs()}
    assert expected[EDGE_CASE_PROGRAM]
    assert sum(map(bool, expected.values())) > 30
    for source, declarations in expected.items():
        if declarations is None:
            with pytest.raises(gs.InputError):
                read_program(source)
        else:
            assert repr(read_program(source).declarations) == repr(declarations), source


@pytest.fixture(params=["stanli", pytest.param("stanc", marks=pytest.mark.stan)])
def parser(request, monkeypatch):
    if request.param == "stanc":
        monkeypatch.setattr(program_module, "has_supported_stanli", lambda: False)


@pytest.fixture
def write_program(tmp_path, parser):
    def write_and_read(main, **includes):
        for name, text in {"main": main, **includes}.items():
            (tmp_path / f"{name}.stan").write_text(text)
        return read_program(tmp_path / "main.stan")

    return write_and_read


@pytest.mark.parametrize(
    "include_argument", ["a.stan", '"a.stan"', "<a.stan>", "/a.stan", '"/a.stan"']
)
def test_includes_are_expanded(write_program, include_argument):
    main = f"// #include none.stan\nparameters {{\n#include {include_argument}\n}}"
    program = write_program(main, a="real x;\n#include b.stan", b="real y; // no line end")
    assert program.parameters == ("x", "y")
    assert len(program.files) == 3
    assert read_program(program.text).declarations == program.declarations


@pytest.mark.parametrize(
    ("includes", "message"),
    [
        ({}, r"(?s)'main.stan', line 2.*Could not find include file"),
        ({"a": "\n\nreal x"}, r"Syntax error"),
        ({"a": "\n\nreal<lower=q> x;"}, r"(?s)a\.stan', line 3.*not in scope"),
        ({"a": "#include a.stan\n"}, "recursively included itself"),
    ],
)
def test_invalid_include_reports_stan_message(write_program, includes, message):
    with pytest.raises(gs.InputError, match=message):
        write_program("parameters {\n#include a.stan\n}", **includes)


def test_instrumented_programs_are_valid():
    instrumented_count = 0
    for source in collect_programs():
        with suppress(gs.InputError):  # Some programs are intentionally invalid.
            program = read_program(source)
            if "tuple" in program.text:
                continue
            text = instrument_with_shape_checks(program, {})
            if not text:
                continue
            assert program_module.compile_stanli_mir(text), source
            instrumented_count += 1
    assert instrumented_count >= 5


def test_stanfunctions_file_is_included_once(tmp_path, parser):
    (tmp_path / "base.stanfunctions").write_text("real base(real x) { return x; }")
    (tmp_path / "more.stanfunctions").write_text("#include ./base.stanfunctions\n")
    (tmp_path / "term.stan").write_text("target += -base(x)^2;")
    (tmp_path / "main.stan").write_text(
        "functions {\n#include base.stanfunctions\n#include more.stanfunctions\n}\n"
        "parameters { real x; } model {\n#include term.stan\n#include term.stan\n}"
    )
    text = read_program(tmp_path / "main.stan").text
    assert text.count("real base") == 1
    assert text.count("target +=") == 2
