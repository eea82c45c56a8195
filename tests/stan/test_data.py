import numpy as np
import pandas as pd
import pytest
from programs import NORMAL_DATA, NORMAL_PROGRAM, POSITIVE_SUPPORT, REAL_SUPPORT

import gridstan as gs


@pytest.mark.stan
@pytest.mark.parametrize("length", [1, 2])
def test_program_without_parameters_reads_tuple_data(length, tmp_path):
    program = """
    data {
      tuple(int, array[2] real) p; array[3] int k; int N;
      array[N] tuple(real, matrix[2, 2]) q; array[N, N] tuple(int, tuple(real, real)) r;
    }
    generated quantities {
      real y = normal_rng(p.1 + p.2[2] + k[3], 1); real last = q[N].2[1, 2] + r[N, N].2.2;
    }"""
    data = {"p": (1.0, (0, 2)), "k": range(3), "N": length}
    data |= {"q": [(1.5, [[1, 2], [3, 4]])] * length, "r": [[(1, (20, 40))] * length] * length}
    fit = gs.fit_mcmc(gs.stan_model(program, data), force_one_process_per_chain=False)
    assert fit["last"].mean() == 42
    assert fit.size == (4, 5000)
    assert fit["y"].mean() == pytest.approx(5, abs=4 / 20_000**0.5)
    assert "no parameters" in gs.write_report(tmp_path / "a.html", fit).read_text()


@pytest.mark.stan
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"N": 2.5}, "N is 2.5, but must be an int"),
        ({"N": 2**31}, "2\\^31"),
        ({"y": pd.Series([1, None], dtype="Int64")}, r"y\[2\] is nan"),
        ({"y": np.ones((5, 2))}, r"y has shape \(5, 2\)"),
        ({"y": ["a"]}, "y must be a rectangular numeric array"),
        ({"y": None}, "data: y must be numeric, got None"),
        ({"y": np.array([1, "NaT"], dtype="timedelta64[D]")}, "dates or durations"),
    ],
)
def test_invalid_data_is_rejected_before_compilation(overrides, message, forbid_compilation):
    with pytest.raises(gs.InputError, match=message):
        gs.stan_model(NORMAL_PROGRAM, NORMAL_DATA | overrides)


@pytest.mark.stan
@pytest.mark.parametrize("convert", [tuple, pd.Series, pd.DataFrame])
def test_containers_are_converted_to_declared_types(convert):
    model = gs.stan_model(NORMAL_PROGRAM, NORMAL_DATA | {"y": convert(NORMAL_DATA["y"]), "N": 5.0})
    assert model.stan.data["y"].tolist() == NORMAL_DATA["y"]
    assert model.stan.data["N"].dtype.kind == "i"


@pytest.mark.stan
@pytest.mark.parametrize("fit", [gs.fit_mcmc, gs.fit_grid])
def test_size_mismatch_reports_stan_message(fit):
    with pytest.raises(gs.InputError, match=r"variable name=y.*\(4\).*\(5\)"):
        fit(
            gs.stan_model(
                NORMAL_PROGRAM,
                NORMAL_DATA | {"N": 4},
                support={"mu": REAL_SUPPORT, "sigma": POSITIVE_SUPPORT},
            )
        )


@pytest.mark.stan
def test_error_lists_missing_variables(forbid_compilation):
    with pytest.raises(gs.InputError, match="data is missing y, center"):
        gs.stan_model(NORMAL_PROGRAM, {"N": 1})


EMPTY_CONTAINERS_PROGRAM = """
data {
  int N; real top; array[2] real ends; real<lower=0> center;
  vector[0] none; matrix[2, N] x; array[N] int<lower=0> y;
}
parameters { real mu; }
model { mu ~ normal(center + sum(none) + sum(x) + sum(y) + (top > 1e308) + (ends[1] < 0), 1); }"""


@pytest.mark.stan
def test_json_accepts_unquoted_inf_and_omitted_empty_containers(engine, tmp_path):
    path = tmp_path / "data.json"
    path.write_text('{"N": 0, "center": 0, "ends": [-Inf, "Inf"], "top": Inf\n}')
    model = gs.stan_model(EMPTY_CONTAINERS_PROGRAM, path)
    assert model.stan.data["ends"].tolist() == [-np.inf, np.inf]
    assert gs.fit_mcmc(model)["mu"].mean() == pytest.approx(2, abs=0.05)


def test_only_zero_size_containers_may_be_omitted():
    with pytest.raises(gs.InputError, match="data is missing center, x, y, which"):
        gs.stan_model(EMPTY_CONTAINERS_PROGRAM, {"N": 1, "top": 0, "ends": [0, 0]})
