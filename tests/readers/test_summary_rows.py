import numpy as np
import pandas as pd
import pytest
from tables import GROUPED_NAMES

import gridstan as gs
from gridstan.readers.summary_rows import find_summary_row


def find_total_index(columns):
    return find_summary_row(columns, None, pd.DataFrame(columns), use_labels=True)


def test_small_total_with_weak_label_is_detected(read_content):
    with pytest.raises(gs.InputError, match="row 3 is a summary row"):
        read_content("g,s,n\nA,1,10\nAll,3,25\nB,2,15\n", GROUPED_NAMES)


def test_exact_labels_disables_detection_by_label_but_not_by_sum(read_content):
    text = "g,s,n\nA,1,20\nB,2,20\nTotal,{},40\n"
    assert read_content(text.format(4), GROUPED_NAMES, exact_labels=True)["groups"] == [
        "A",
        "B",
        "Total",
    ]
    with pytest.raises(gs.InputError, match="row 4 is a summary row"):
        read_content(text.format(3), GROUPED_NAMES, exact_labels=True)


@pytest.mark.parametrize(
    "text",
    [
        "g,s,n\nALL,3,20\nAML,3,20\n",
        "g,s,n\nAML,3,20\nALL,3,20\n",
        "g,s,n\nTotal Wine,3,30\nB,2,10\nC,2,10\n",
        "g,s,n\nA,1,10\nB,2,10\nC,3,20\n",
        "g,s,n\n" + "partial,1,1\ntotal,1,1\npartial,0,1\ntotal,0,1\n" * 5,
    ],
)
def test_data_rows_that_resemble_totals_are_accepted(read_content, text):
    assert len(read_content(text, GROUPED_NAMES)["groups"]) == text.count("\n") - 1


def test_total_of_rounded_values_is_detected(read_content):
    with pytest.raises(gs.InputError, match="row 5 is a summary row"):
        read_content("site,events,hours\na,5,94.3\nb,1,15.7\nc,5,62.9\nKaikki,11,173.0\n")


@pytest.mark.parametrize("block_size", [3, 300, 30_000])
def test_unlabeled_subtotals_in_long_table_are_detected(block_size):
    counts = np.random.default_rng(1).poisson(4, (300_000 // block_size, block_size))
    rows = np.column_stack([counts, counts.sum(axis=1)]).ravel()
    assert find_total_index({"counts": rows}) % (block_size + 1) == block_size
    assert find_total_index({"counts": counts.ravel()}) is None


@pytest.mark.parametrize("rate", [0, 0.0005, 0.002, 0.01, 0.1])
def test_sparse_counts_are_not_subtotals(rate):
    for counts in np.random.default_rng(1).poisson(rate, (20, 50_000)):
        assert find_total_index({"counts": counts}) is None


@pytest.mark.parametrize(
    ("text", "column_names", "row_number"),
    [
        ("g,s,n\nA,12,100\nAll,25,250\nB,9,100\nC,4,50\n", GROUPED_NAMES, 3),
        ("g,s,n\nNorth,12,100\nSouth,9,100\nEngland,21,200\n", GROUPED_NAMES, 4),
        ("x\n12\n9\n15\n36\n", {"counts": "x"}, 5),
        ("x\n-12\n-9.5\n4\n-17.5\n", {"observations": "x"}, 5),
        ("g,x\na,0.71\nb,0.89\nc,0.83\nMean,0.81\n", {"observations": "x"}, 5),
        ("g,x\na,7.1\nb,8.9\nc,8.3\nMean,8.1\n", {"observations": "x"}, 5),
        ("g,x\nAverage:,-2\na,-1\nb,-3\n", {"observations": "x"}, 2),
    ],
)
def test_summary_row_is_rejected_at_any_index_and_scale(
    read_content, text, column_names, row_number
):
    with pytest.raises(gs.InputError, match=f"row {row_number} is a summary row"):
        read_content(text, column_names)


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("top", "bottom"), [([], []), ([40.2], []), ([], [40.2])])
def test_rounded_subtotals_are_detected_in_every_layout(step, top, bottom):
    values = [*top, *[3.1, 4.2, 7.4, 6.3, 6.3, 8.5, 9.1, 9.0, 26.5][::step], *bottom]
    assert values[find_total_index({"exposure": np.array(values)})] in (7.4, 26.5)


def generate_tables(rng, row_count):
    """Yield tables without summary rows, in which a row can equal a sum by coincidence."""
    yield {"successes": rng.binomial(1, rng.random(), row_count)}
    yield {"counts": rng.poisson(rng.choice([0.3, 1, 3, 10, 50]), row_count)}
    yield {"counts": rng.geometric(rng.choice([0.3, 0.1, 0.02]), row_count) - 1}
    yield {"counts": rng.lognormal(3, 1.5, row_count).astype(int)}
    yield {"observations": rng.normal(rng.choice([0, 2, 10]), 1.3, row_count).round(1)}
    hours = (0.1 + rng.lognormal(1, 1, row_count)).round(1)
    yield {"counts": rng.poisson(hours * rng.choice([0.1, 1, 5])), "exposure": hours}
    for trials in (
        np.full(row_count, 10),
        rng.integers(1, 12, row_count),
        rng.choice([10, 20, 30, 50, 100], row_count),
        1 + rng.lognormal(3, 1.2, row_count).astype(int),
    ):
        yield {"successes": rng.binomial(trials, rng.uniform(0.02, 0.6)), "trials": trials}


def test_false_positive_rate_is_low():
    rng = np.random.default_rng(1)
    is_rejected = [
        find_total_index(columns) is not None
        for row_count in [2, 3, 4, 6, 12, 50] * 25 + [1000] * 5
        for columns in generate_tables(rng, row_count)
    ]
    assert np.mean(is_rejected) < 0.003


WEEKLY_CSV = "week,g,s,n\n1,control,480,5000\n1,new,520,4900\n2,control,525,5000\n2,new,550,5100\n"


@pytest.mark.parametrize(
    ("footer", "column_names", "row_number"),
    [
        ("All,control,1005,10000\nAll,new,1070,10000\n", GROUPED_NAMES, 6),
        (",control,1005,10000\n,new,1070,10000\n", GROUPED_NAMES, 6),
        (",new,1070,10000\n3,control,500,5000\n", GROUPED_NAMES, 6),
        ("All,control,950,9400\nAll,new,990,9300\n", GROUPED_NAMES, 6),
        ("All,control,1005,10000\nAll,new,1070,10000\n", {"successes": "s", "trials": "n"}, 6),
    ],
)
def test_totals_by_group_are_rejected(read_content, footer, column_names, row_number):
    assert read_content(WEEKLY_CSV, column_names)["successes"] == [480, 520, 525, 550]
    with pytest.raises(gs.InputError, match=f"row {row_number} is a summary row"):
        read_content(WEEKLY_CSV + footer, column_names)


@pytest.mark.parametrize("label", ["State Totals", "March total", "All", "Overall"])
@pytest.mark.parametrize("total", [930, 1050])
def test_inexact_total_is_rejected_only_with_its_label(read_content, label, total):
    text = "g,x\na,210\nb,340\nc,155\nd,295\n{},{}\n"
    assert read_content(text.format("e", total), {"counts": "x"})["counts"][-1] == total
    assert read_content(text.format(label, 300), {"counts": "x"})["counts"][-1] == 300
    with pytest.raises(gs.InputError, match="row 6 is a summary row"):
        read_content(text.format(label, total), {"counts": "x"})


@pytest.mark.parametrize(
    ("rows", "row_number"),
    [
        ("a,7.1\nb,8.9\nc,8.3\nAvg,8.1\nSD,0.92", 5),
        ("a,7.1\nb,8.9\nc,8.3\nSD,0.92", 5),
        ("a,7.1\nb,8.9\nMean,8\nc,8.3\nd,4.1\nMean,6.2", 4),
        ("a,7\nb,9\nTotal,17\nc,8\nd,4\nTotal,13\ne,5", 4),
        ("a,12.37\nb,-48.21\nc,30.05\n,-5.79", 5),
    ],
)
def test_summaries_of_observations_are_rejected(read_content, rows, row_number):
    with pytest.raises(gs.InputError, match=f"row {row_number} is a summary row"):
        read_content(f"g,x\n{rows}\n", {"observations": "x"})


@pytest.mark.parametrize(
    "rows",
    [
        "a,14\nb,-20\nc,-12\nd,-6",
        "a,0\nb,10\nc,0\nd,20\ne,30",
        "a,0\nb,30\nc,0\nd,0\ne,30",
        "Good,5\nPoor,1\nGood,3\nAverage,3",
        "ND,7.1\nMN,8.9\nIA,8.3\nSD,6.6",
    ],
)
def test_observations_with_one_sign_of_a_summary_are_accepted(read_content, rows):
    columns = read_content(f"g,x\n{rows}\n", {"observations": "x"})
    assert len(columns["observations"]) == rows.count("\n") + 1


@pytest.mark.parametrize("group_count", [127, 5000])
def test_totals_of_many_interleaved_groups_are_detected(group_count):
    counts = np.random.default_rng(1).poisson(20, (3, group_count))
    columns = {"counts": np.append(counts, counts.sum(axis=0))}
    groups = pd.Categorical(np.tile(np.arange(group_count), 4))
    assert find_summary_row(columns, groups, pd.DataFrame(columns), True) == counts.size
