import pytest

import gridstan as gs
from gridstan.errors import ParameterError

COIN = gs.beta_binomial(9, 10)
ARMS = gs.beta_binomial([1, 2, 0], [10, 10, 0], groups=["a", "b", "empty"])
KNOWN_SIGMA_MEAN = gs.normal_normal([1.0], sigma=1, prior_mean=0, prior_sd=1)
MEANS = gs.normal_mean([0, 1, 2, 3] * 10, groups=["a", "a", "b", "b"] * 10)


@pytest.mark.parametrize(
    ("model", "name", "value", "message"),
    [
        (COIN, "title", 3, "title must be a non-blank string, got 3"),
        (COIN, "baseline", "a", "requires at least 2 groups with data"),
        (COIN, "lower_is_better", True, "requires at least 2 groups with data"),
        (COIN, "per", 0, "per must be positive, got 0"),
        (COIN, "predict", 2.5, "predict must be an integer .* got 2.5"),
        (ARMS, "baseline", "c", "from a, b."),
        (ARMS, "baseline", "empty", "a group that has data"),
        (ARMS, "lower_is_better", "no", "True or False"),
        (KNOWN_SIGMA_MEAN, "per", 1000, "requires a built-in model of rates"),
        (KNOWN_SIGMA_MEAN, "predict", 1, "requires a built-in model of rates"),
        (MEANS, "per", 1000, "requires a built-in model of rates"),
    ],
)
def test_invalid_option_is_rejected_by_name(render_text, tmp_path, model, name, value, message):
    with pytest.raises(ParameterError, match=message) as exception_info:
        render_text(model, **{name: value})
    assert exception_info.value.parameter == name
    assert not list(tmp_path.iterdir())


def test_title_is_escaped(render_text):
    assert render_text(COIN, title="<b>{{ 1 }} &amp;").startswith("<b>{{ 1 }} &amp; The rate")
