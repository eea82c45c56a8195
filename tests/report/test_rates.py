import numpy as np
import pytest

import gridstan as gs

COIN = gs.beta_binomial(9, 10)
ARMS = gs.beta_binomial([1, 2, 0], [10, 10, 0], groups=["a", "b", "empty"])


@pytest.mark.parametrize(
    ("model", "expected_text"),
    [
        (COIN, "about 83%, and lies between 59% and 98%"),
        (gs.beta_binomial(50, 10**6), "about 0.0051%, and lies between 0.0038% and 0.0066%"),
        (gs.beta_binomial(1000, 1000), "between 99.63% and 99.997%"),
        (gs.beta_binomial(1, 1), "with 1 success in 1 trial,"),
        (gs.beta_binomial([], []), "There are no data, so that is only the prior."),
        (gs.beta_binomial([9, 0], [10, 0], groups=["a", "b"]), "The rate for a is about 83%"),
        (gs.beta_binomial([0, 0], 0, groups=["a", "b"]), "No group has any data"),
    ],
)
def test_single_rate_text(render_text, model, expected_text):
    assert expected_text in render_text(model)


def test_prediction_text(render_text):
    text = render_text(gs.beta_binomial(14, 100, alpha=4, beta=6), predict=20)
    assert "In 20 more trials, expect about 3.3 successes (95% interval: 0 to 7)." in text


def test_discounted_fit_gives_design_effect_and_no_prediction(render_text):
    model = gs.gamma_poisson([1, 30, 2, 90], shape=1, rate=1, overdispersed=True)
    text = render_text(model, predict=1)
    assert "design effect of 56.6" in text
    assert "There is no prediction" in text
    assert "--pool" in text


@pytest.mark.parametrize(
    ("model", "has_note", "has_figure"),
    [
        (COIN, False, False),
        (gs.beta_binomial([4, 5, 6], 10), True, True),
        (gs.beta_binomial(np.tile([4, 5, 6], 20), 10), False, True),
        (gs.beta_binomial([0, 1] * 50, 1), False, False),
        (ARMS, False, False),
    ],
)
def test_row_count_note_and_predictive_check_depend_on_degrees_of_freedom(
    render_text, model, has_note, has_figure
):
    text = render_text(model)
    assert ("whether a rate varies" in text) == has_note
    assert ("The rows against the model" in text) == has_figure
