import os

import pytest
from tables import read_directory

import gridstan as gs
from gridstan.report.page import Section


@pytest.fixture(autouse=True)
def use_temporary_home(tmp_path, monkeypatch):
    monkeypatch.setattr(Section, "png", b"")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))


def write_ranking_report(group_count, path="~/r.html"):
    model = gs.beta_binomial(range(10, 10 + group_count), 99, groups=range(group_count))
    return gs.write_report(path, gs.fit_exact(model))


def assert_rejected_without_writing(directory, message, path="~/r.html"):
    expected = read_directory(directory)
    with pytest.raises(gs.InputError, match=message):
        write_ranking_report(13, path)
    assert read_directory(directory) == expected


def count_ranked_groups(directory):
    return len((directory / "r_ranking.csv").read_text().splitlines()) - 1


def write_legacy_report():
    """Write the files of gridstan 0.3, whose report had no checksum."""
    path = write_ranking_report(12)
    path.write_bytes(path.read_bytes().partition(b"\n<!-- gridstan")[0])


@pytest.mark.parametrize("name", ["data.csv", "r.html"])
@pytest.mark.parametrize("text", ["a,b\n1,2\n", "<!doctype html>\n<p>Notes on gridstan</p>"])
def test_user_file_at_path_is_preserved(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert_rejected_without_writing(tmp_path, "is not a gridstan report", f"~/{name}")


def test_directory_at_path_is_rejected(tmp_path):
    assert_rejected_without_writing(tmp_path, "is not a gridstan report", tmp_path)


@pytest.mark.parametrize("text", ["mine", "group,place,successes,trials,estimate\n"])
def test_user_ranking_is_preserved(tmp_path, text):
    (tmp_path / "r_ranking.csv").write_text(text)
    assert_rejected_without_writing(tmp_path, "r_ranking.csv.*would replace it")


@pytest.mark.parametrize(
    ("write", "delay_seconds"), [(lambda: write_ranking_report(12), 0), (write_legacy_report, 600)]
)
def test_edited_ranking_is_preserved(tmp_path, write, delay_seconds):
    write()
    ranking_path = tmp_path / "r_ranking.csv"
    with ranking_path.open("a") as file:
        file.write("checked\n")
    os.utime(ranking_path, (0, ranking_path.stat().st_mtime + delay_seconds))
    assert_rejected_without_writing(tmp_path, "r_ranking.csv' was edited")


def test_generated_files_are_replaced_even_after_report_without_ranking(tmp_path):
    (tmp_path / "r.html").touch()  # As tempfile creates it.
    for group_count in (12, 13, 2, 14):
        assert f"{group_count} groups" in write_ranking_report(group_count).read_text(
            encoding="utf-8"
        )
    assert count_ranked_groups(tmp_path) == 14


def test_identical_ranking_needs_no_report(tmp_path):
    write_ranking_report(12).unlink()
    assert write_ranking_report(12).exists()
    assert count_ranked_groups(tmp_path) == 12


def test_legacy_files_are_replaced(tmp_path):
    write_legacy_report()
    write_ranking_report(13)
    assert count_ranked_groups(tmp_path) == 13
