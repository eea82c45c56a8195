import numpy as np
import pandas as pd
import pytest

import gridstan as gs

NOISE = np.tile([-1.0, 1.0], 50)
LABELS = np.repeat(["control", "new"], 50)


def create_means(control_mean, new_mean):
    return gs.normal_mean(NOISE + np.repeat([control_mean, new_mean], 50), groups=LABELS)


def test_positive_baseline_gives_lift(render_text):
    text = render_text(create_means(10, 11))
    assert "clearly favour new over control: the chance that new has the higher mean" in text
    assert "The mean is about 11.00 for new, against 10.00 for control" in text
    assert "a lift of +10.0%" in text
    assert " rate" not in text


def test_negative_challenger_has_lift(render_text):
    assert "a lift of -110.0%" in render_text(create_means(10, -1))


@pytest.mark.parametrize("control_mean", [0.1, -10])
def test_possibly_negative_baseline_gives_difference(render_text, control_mean):
    text = render_text(create_means(control_mean, control_mean + 1), lower_is_better=True)
    assert "a difference of +1.00 (95% interval: +0.59 to +1.41)" in text
    assert "clearly favour control" in text


def test_tables_use_column_names_after_save_and_load(render_text, tmp_path):
    successes = pd.Series([3, 9], name="tumours")
    trials = pd.Series([50, 50], name="<rats>")
    fit = gs.fit_exact(gs.beta_binomial(successes, trials, groups=["a", "b"]))
    text = render_text(gs.load(fit.save(tmp_path / "fit.nc")).model)
    assert "interval tumours <rats> Observed" in text
    assert "Trials" not in text


def test_one_row_per_arm_gives_no_row_count_note(render_text):
    assert "too few" not in render_text(gs.beta_binomial([120, 145], 1000, groups=["a", "b"]))
    assert "too few" in render_text(gs.beta_binomial([120, 125, 145], 1000, groups=["a", "a", "b"]))


def test_normal_mean_command_reports_lift_and_writes_means(run_cli, tmp_path):
    values = create_means(10, 11).observations.values
    table = pd.DataFrame({"Arm": LABELS, "Spend": values})
    table.to_csv("a.csv", index=False)
    status, stdout, _ = run_cli("normal-mean --data a.csv --observations spend --groups arm")
    assert status == 0
    assert "a lift of +10.0%" in stdout
    assert pd.read_csv(tmp_path / "results/means.csv")["estimate"].tolist() == [10, 11]


@pytest.mark.parametrize(("row_count", "size_text"), [(1, "1 row"), (300, "300 rows")])
def test_dropped_group_prevents_winner(run_cli, row_count, size_text):
    carriers = np.repeat(["first", "second", "third"], [row_count, 300, 300])
    days_late = [0] * row_count + [0, 1, 2] * 100 + [1, 2, 3] * 100
    pd.DataFrame({"carrier": carriers, "days": days_late}).to_csv("a.csv", index=False)
    status, stdout, stderr = run_cli(
        "normal-mean --data a.csv --observations days --groups carrier --lower-is-better"
    )
    assert status == 3
    assert f"first ({size_text}, mean 0)" in " ".join((stdout + stderr).split())
    assert "favour" not in stdout
