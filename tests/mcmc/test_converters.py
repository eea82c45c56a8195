"""Fits from a DataTree or from Stan's CSV files."""

import numpy as np
import pytest
import xarray as xr
from helpers import PROJECT_ROOT, call_without_warnings, make_datatree, make_normal_draws

import gridstan as gs
from gridstan.diagnosis import ProblemCode
from gridstan.mcmc.converters import from_datatree


def get_divergence_message(fit):
    failures = gs.diagnose(fit).failures
    (message,) = (message for code, message in failures if code == ProblemCode.TRANSITIONS)
    return message


def test_other_datatree_groups_are_kept():
    tree = make_datatree(x=np.random.default_rng(0).normal(size=(4, 50)))
    tree["observed_data"] = xr.Dataset({"y": ("row", [1, 2])})
    assert list(from_datatree(tree).datatree["observed_data"]["y"]) == [1, 2]


def test_duplicate_labels_are_rejected():
    posterior = make_datatree(b=make_normal_draws(3))["posterior"].to_dataset()
    tree = xr.DataTree.from_dict({"posterior": posterior.assign_coords(i=[*"aab"])})
    with pytest.raises(gs.InputError, match="labels of b repeat"):
        gs.diagnose(tree)


def test_file_without_format_version_loads():
    fit = call_without_warnings(gs.load, [PROJECT_ROOT / "tests/data/draws_unmarked.nc"])
    assert fit.size == (2, 20)
    assert fit.parameters == ["theta[A]", "theta[B]"]
    assert fit["theta"].mean() == pytest.approx([0.332001, 0.636041], abs=1e-6)
    assert fit.settings["thin"] == 2
    assert fit.settings["seed"] == 5
    assert fit.declared == ["theta"]
    assert len(fit.statistics) == 7
    assert "Only 50% of the transitions" in fit.diagnosis.to_text()


def make_divergent_tree(divergent_indices, transition_count=1000, **statistics):
    """Number the draws of each group from 0, as ArviZ does."""
    is_divergent = np.zeros((4, transition_count), dtype=bool)
    is_divergent[:, divergent_indices] = True
    tree = make_datatree({"diverging": is_divergent, **statistics}, x=make_normal_draws())
    for name in tree.children:
        group = tree[name].to_dataset()
        tree[name] = group.assign_coords(draw=np.arange(group.sizes["draw"]))
    return tree


def slice_posterior(tree, draw_slice):
    tree["posterior"] = tree["posterior"].to_dataset().isel(draw=draw_slice)


def test_thinning_only_the_posterior_keeps_all_divergences():
    tree = make_divergent_tree(slice(100))
    slice_posterior(tree, slice(None, None, 2))
    assert "400 of 4,000 transitions" in get_divergence_message(tree)
    assert from_datatree(tree).statistics["diverging"].sum() == 200


def test_divergences_in_dropped_burn_in_are_not_counted():
    tree = make_divergent_tree(slice(100))
    slice_posterior(tree, slice(100, None))
    assert gs.diagnose(tree).ok


def test_truncated_posterior_does_not_imply_leading_warmup():
    tree = make_divergent_tree(slice(100), step_size=np.ones((4, 1000)))
    slice_posterior(tree, slice(500))
    assert "400 of 2,000 transitions" in get_divergence_message(tree)


@pytest.mark.parametrize("stride", [1, 2])
def test_leading_warmup_in_sample_stats_is_dropped(stride):
    step_sizes = np.hstack([np.exp(make_normal_draws()[:, :300]), np.ones((4, 1000))])
    tree = make_divergent_tree([*range(300), 301], 1300, step_size=step_sizes)
    slice_posterior(tree, slice(None, None, stride))
    assert get_divergence_message(tree).startswith("4 of 4,000 transitions")


def test_thinned_datatree_reports_recorded_transition_fraction():
    tree = make_divergent_tree([1]).isel(draw=slice(None, None, 2))
    assert "none of the 50% of transitions" in gs.diagnose(tree).headline


def write_rstan_files(directory, row_count, header="iter=1000 warmup=500 thin=1 max_treedepth=6"):
    """Write a CSV file for each chain, with the column names of an early rstan."""
    paths = [directory / f"{chain}.csv" for chain in range(4)]
    for path, draws in zip(paths, make_normal_draws(), strict=True):
        lines = [f"# {setting}" for setting in header.split()]
        lines.append("lp__,treedepth__,n_divergent__,x")
        for index, value in enumerate(draws[:row_count]):
            is_divergent = index in (3, 700)
            lines.append(f"{-value * value},6,{is_divergent:d},{value}")
        path.write_text("\n".join(lines))
    return paths


def test_rstan_csv_files_load(tmp_path):
    fit = call_without_warnings(gs.load, write_rstan_files(tmp_path, 1000))
    assert fit.size == (4, 500)
    assert get_divergence_message(fit).startswith("4 of 2,000 transitions diverged")
    assert "max_treedepth above 6" in fit.diagnosis.to_text()


@pytest.mark.parametrize(("row_count", "draw_count"), [(900, 400), (75, 0)])
def test_truncated_rstan_csv_is_rejected(tmp_path, row_count, draw_count):
    with pytest.raises(gs.InputError, match=f"has {draw_count} draws, expected 500"):
        gs.load(write_rstan_files(tmp_path, row_count))


def test_thinned_csv_reports_recorded_transition_fraction(tmp_path):
    paths = write_rstan_files(tmp_path, 500, "num_samples=5000 thin=10")
    fit = call_without_warnings(gs.load, paths)
    assert "Only 10% of the transitions" in fit.diagnosis.to_text()
