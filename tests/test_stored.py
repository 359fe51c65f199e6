"""data/format-1.zip was written by osal 0.1.0. Every later version must open all of it; never write it again."""

import shutil

import pytest
from helpers import ROOT, read_csv
from projects import play, stored

import osal


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)  # its settings name their data by relative paths


@pytest.mark.parametrize("name", ["run", "network", "project"])
def test_it_predicts_as_it_did(name, tmp_path):
    then, now = read_csv(tmp_path / f"{name}.csv"), osal.predict(name).rows
    assert [(row["id"], row["label"]) for row in now] == [(row["id"], row["label"]) for row in then]
    assert [row["score"] for row in now] == pytest.approx([float(row["score"]) for row in then], abs=0.02)


def test_an_interrupted_run_is_finished_as_it_would_have_been(tmp_path):
    """It stopped after ten queries. Another CPU rounds its sums differently, which can tip a later pick."""
    now, then = read_csv(osal.resume("interrupted").folder / "queries.csv"), read_csv(tmp_path / "run/queries.csv")
    assert len(now) == len(then) and now[:10] == then[:10]
    assert read_csv(tmp_path / "interrupted/initial.csv") == read_csv(tmp_path / "run/initial.csv")


def test_runs_and_comparisons_are_reported():
    assert len(osal.report("run", out="first").rounds) == 4
    assert osal.report("comparison", out="second").rankings[0].ranked


def test_a_project_keeps_its_answers_and_its_open_batch_and_goes_on(tmp_path):
    status = osal.status("project")
    assert (status.answers, status.out) == ({"ant": 7, "bee": 13, "kitten": 5, "unknown": 15, "skip": 0}, 20)
    assert osal.import_answers("project", "answers.csv").new == 20
    play(tmp_path / "project", lambda _: "cat", budget=5)
    assert (
        list(stored("project").values()).count("kitten")
        == sum(row["label"] == "cat" for row in read_csv(tmp_path / "answers.csv")) + 10
    )
