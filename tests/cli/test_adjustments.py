"""The strata and the clusters that a command takes from a file, and their report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import read_summary

pytestmark = pytest.mark.slow

RAMP_UP_CSV = """day,arm,bought,visitors
Friday,control,20000,990000
Friday,new,230,10000
Saturday,control,5000,500000
Saturday,new,6000,500000
"""
RAMP_UP_COMMAND = "beta-binomial --successes bought --trials visitors --groups arm --data"
ORDERS_COMMAND = "normal-mean --observations revenue --groups arm --data"


def simulate_orders(user_sd=10):
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(200), rng.integers(1, 12, 200))
    return pd.DataFrame(
        {
            "order": np.arange(len(users)),
            "arm": np.where(users % 2, "new", "control"),
            "device": rng.choice(["phone", "laptop"], len(users)),
            "user": users,
            "revenue": rng.normal(rng.normal(50, user_sd, 200)[users], 5).round(2),
        }
    )


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_ramp_up_is_stratified_by_default(run_cli, suffix):
    Path("a.csv").write_text(RAMP_UP_CSV)
    table = pd.read_csv("a.csv")
    table.to_excel("a.xlsx", index=False)
    table.to_parquet("a.parquet")
    status, stdout, _ = run_cli(RAMP_UP_COMMAND, f"a.{suffix}")
    assert status == 0
    assert "clearly favour new over control" in stdout
    assert "Each value of day occurs once in every group" in stdout
    assert read_summary()["mean"].tolist() == pytest.approx([0.01510, 0.01750], abs=6e-5)


def test_plain_ignores_other_columns(run_cli):
    Path("a.csv").write_text(RAMP_UP_CSV)
    status, stdout, _ = run_cli(RAMP_UP_COMMAND, "a.csv", "--plain")
    assert status == 3
    assert "strata" not in stdout


def test_report_has_lift_within_each_stratum(run_cli):
    Path("a.csv").write_text(RAMP_UP_CSV.replace("Friday", "=<b>"))
    run_cli(RAMP_UP_COMMAND, "a.csv", "--strata", "DAY")
    lifts = pd.read_csv("results/strata.csv", index_col="stratum")["lift"]
    assert lifts.to_dict() == pytest.approx({"'=<b>": 0.14, "Saturday": 0.2}, abs=0.005)
    assert "=&lt;b&gt;" in Path("results/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_repeated_users_are_clusters_by_default(run_cli, suffix):
    getattr(simulate_orders(), f"to_{suffix}")(f"a.{suffix}", index=False)
    _, stdout, _ = run_cli(ORDERS_COMMAND, f"a.{suffix}")
    detected = read_summary()
    assert "Each value of user is taken as one independent unit." in stdout
    run_cli(ORDERS_COMMAND, f"a.{suffix}", "--clusters", "user")
    pd.testing.assert_frame_equal(read_summary(), detected)
    assert detected["sd"].iloc[0] == pytest.approx(1.1, rel=0.2)


def test_users_who_do_not_differ_are_not_clusters(run_cli):
    simulate_orders(user_sd=0).to_csv("a.csv", index=False)
    _, stdout, _ = run_cli(ORDERS_COMMAND, "a.csv")
    assert "Each row is taken as one independent unit." in stdout


def test_named_strata_keep_detected_clusters(run_cli):
    simulate_orders().to_csv("a.csv", index=False)
    status, stdout, _ = run_cli(ORDERS_COMMAND, "a.csv", "--strata", "device")
    assert status == 0
    assert "within 2 strata (the column device)" in stdout
    assert "200 clusters (the column user)" in stdout
    assert set(pd.read_csv("results/strata.csv")["stratum"]) == {"phone", "laptop"}


def test_cluster_in_two_groups_is_rejected_with_its_row(run_cli):
    simulate_orders().to_csv("a.csv", index=False)
    status, _, stderr = run_cli(ORDERS_COMMAND, "a.csv", "--clusters", "device")
    assert status == 2
    assert "device (--clusters) is" in stderr
    assert "also in another group" in stderr


def test_inline_strata(run_cli):
    _, stdout, _ = run_cli("gamma-poisson --counts 10,20,300,600 --groups a,b,a,b --strata 1,1,2,2")
    assert "a lift of +99" in stdout


@pytest.mark.parametrize("options", [[], ["--pool"]])
def test_group_that_is_mostly_prior_is_named_and_not_recommended(run_cli, options):
    prefix = "beta-binomial --successes 100,135,0 --groups control,new,unknown --trials"
    status, stdout, _ = run_cli(prefix, "10000, 10000, 3", *options)
    assert status == 0
    assert "new over control" in stdout
    assert "mostly the prior: unknown (0 successes in 3 trials)" in stdout
    assert "choosing unknown" not in stdout
    if not options:
        assert "new has the higher rate is 98.9%" in stdout
