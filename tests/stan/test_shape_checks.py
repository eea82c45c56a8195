"""Without the shape checks, stanli would sample these invalid programs with no error."""

import numpy as np
import pytest

import gridstan as gs
from gridstan.engines import stanli

pytestmark = pytest.mark.stan

PARAMETERS = "parameters { vector[3] a; }"


def create_program(functions="", data="", transformed_data="", model="", generated=""):
    return f"""functions {{ {functions} }} data {{ {data} }}
    transformed data {{ {transformed_data} }}
    {PARAMETERS} model {{ a ~ std_normal(); {model} }} generated quantities {{ {generated} }}"""


def fit_with_stanli(text, data=None):
    return gs.fit_mcmc(gs.stan_model(text, data), iterations=2000, engine="stanli")


@pytest.mark.parametrize(
    "declared_type",
    ["matrix[N, 3]", "array[N, 3] int", "array[N] vector[N + 1]", "array[N] row_vector[3]"],
)
def test_transposed_data_is_rejected(declared_type):
    text = create_program(data=f"int N; {declared_type} x;", generated="real second = x[1, 2];")
    x = np.arange(6).reshape(2, 3)
    assert fit_with_stanli(text, {"N": 2, "x": x})["second"].mean() == 1
    with pytest.raises(gs.InputError, match=r"x has shape \(3, 2\), but .* \(2, 3\)\. Transpose"):
        fit_with_stanli(text, {"N": 2, "x": x.T})


def test_all_data_axes_are_checked():
    with pytest.raises(gs.InputError, match=r"x has shape \(2, 4, 3\), but .* \(2, 3, 4\)"):
        fit_with_stanli(create_program(data="array[2] matrix[3, 4] x;"), {"x": np.zeros((2, 4, 3))})


LENGTH_MESSAGE = r"\(3,\) to v, .*\(2,\)"
TRANSPOSED_MESSAGE = r"\(2, 3\) to v, .*\(3, 2\)"
SCALING_MESSAGE = "a vector of length 3, but the matrix requires length 2"
MISMATCH_CASES = [
    (create_program(generated="vector[2] v = a;"), LENGTH_MESSAGE),
    (create_program(generated="array[2] real u = {1, 2}, v = normal_rng(a, 1);"), LENGTH_MESSAGE),
    (
        create_program(generated="real s; { row_vector[2] v; if (1) v = a'; s = sum(v); }"),
        LENGTH_MESSAGE,
    ),
    (create_program(generated="matrix[3, 2] v = rep_matrix(a', 2);"), TRANSPOSED_MESSAGE),
    (create_program(model="vector[2] v = a; v ~ std_normal();"), LENGTH_MESSAGE),
    (create_program(transformed_data="vector[2] v = rep_vector(1, 3);"), LENGTH_MESSAGE),
    (
        create_program(transformed_data="array[1] matrix[3, 2] v; v[1] = rep_matrix(1, 2, 3);"),
        TRANSPOSED_MESSAGE,
    ),
    (
        create_program(
            "real f(vector x) { vector[2] v = x; return sum(v); }", model="target += f(a);"
        ),
        LENGTH_MESSAGE,
    ),
    *[
        (create_program(model=f"target += sum({call});"), SCALING_MESSAGE)
        for call in (
            "diag_pre_multiply(a, rep_matrix(1, 2, 3))",
            "diag_post_multiply(rep_matrix(1, 3, 2), a')",
            "quad_form_diag(rep_matrix(-0.1, 2, 2), a) * 0",
        )
    ],
]


@pytest.mark.parametrize(("text", "message"), MISMATCH_CASES)
def test_shape_mismatch_is_rejected(text, message):
    with pytest.raises(gs.InputError, match=message):
        fit_with_stanli(text)


def test_stanli_accepts_mismatch_without_checks(monkeypatch):
    monkeypatch.setattr(stanli, "instrument_with_shape_checks", lambda *_: None)
    assert fit_with_stanli(MISMATCH_CASES[0][0])["v"].shape == (3,)


def test_valid_program_with_varied_syntax_passes(capsys):
    text = create_program(
        functions="""vector twice(vector x);
        vector twice(vector x) { vector[rows(x)] v = 2.*x; return v; }""",
        data="int N; matrix[N, 0] none; array[1, N] int<lower=0> one; // vector[9] v = a;\n",
        transformed_data="""int n = 1_0 %/% 5, m = n >= 2 && N != 0 ? 3 : 1; print("v = 1; }", n);
        matrix[n, m] v = rep_matrix(1e-1, n, m); v[1] = [.5, 1., 2E+0]; v[{1, 2}] = v;
        v[:, 1] .*= [1, 1]'; array[2] matrix[n, m] w; for (i in {1, 2}) w[i] = v;""",
        model="""for (i in 1:3) { vector[i] u = a[1:i]; if (i == 2) u = -u; else u = u; }
        { matrix[2, 3] u = diag_post_multiply(w[2], a); target += 0 * sum(u); }
        vector[2] product = v * a; target += size(a[1:1 * 2]) + 0 * sum(product);""",
        generated="vector<upper=1e3>[3] b = twice(a), c = b ./ 2; real s = sum(v[1]);"
        "matrix[2, 3] rows_ = [a', b'], twice_ = 2 * [a', [1, 2, s]];",
    )
    fit = fit_with_stanli(text, {"N": 2, "none": np.zeros((2, 0)), "one": [[1, 2]]})
    np.testing.assert_array_equal(fit["c"].values, fit["a"].values)
    assert fit["s"].mean() == 3.5
    assert capsys.readouterr() == ("", "")


def test_size_of_product_is_rejected_because_stanli_miscomputes_it(monkeypatch):
    model = "if (rows(x * a) == 3) a ~ normal(100, 1);"  # x * a has 4 rows.
    text = create_program(data="matrix[4, 3] x;", model=model)
    data = {"x": np.ones((4, 3))}
    with pytest.raises(gs.InputError, match=r"size of a product.*engine='cmdstan'"):
        fit_with_stanli(text, data)
    monkeypatch.setattr(stanli, "has_size_call_on_product", lambda _: False)
    assert (fit_with_stanli(text, data)["a"].mean() > 40).all()
