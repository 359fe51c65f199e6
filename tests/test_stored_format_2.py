"""data/format-2.zip was written by osal 0.3.0. Every later version must open all of it; never write it again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, read_csv

import osal


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/format-2.zip", tmp_path)
    monkeypatch.chdir(tmp_path)  # its settings name their data by relative paths


def column(path, name, kind=str):
    return [kind(row[name]) for row in read_csv(Path(path))]


@pytest.mark.parametrize("name", ["run", "project"])
def test_it_predicts_as_it_did(name):
    now = osal.predict(name).table
    assert now["id"].tolist() == column(f"{name}.csv", "id")
    assert now["label"].tolist() == column(f"{name}.csv", "label")
    assert now["score"].tolist() == pytest.approx(column(f"{name}.csv", "score", float), abs=0.02)


def test_a_saved_model_predicts_as_it_did():
    model = osal.load("model.safetensors")
    with np.load("blobs.npz") as arrays:
        X = arrays["test_embeddings"]
    assert model.classes_.tolist() == ["ant", "bee", "cat", "unknown"]
    assert model.predict(X).tolist() == column("model.csv", "label")
    assert model.score_samples(X) == pytest.approx(column("model.csv", "score", float), abs=1e-3)
    assert model.predict_proba(X)[:, -1] == pytest.approx(column("model.csv", "unknown", float), abs=1e-3)


def test_a_run_is_evaluated_as_it_was():
    aurocs = [row["auroc"] for row in osal.evaluate("run").metrics]
    assert aurocs == pytest.approx(column("run/metrics.csv", "auroc", float), abs=1e-3)


def test_a_run_is_extended_as_if_it_had_never_stopped():
    stored_queries = read_csv(Path("run/queries.csv"))
    unbroken = read_csv(osal.run("run/config.yaml", rounds=3, out="unbroken").folder / "queries.csv")
    extended = read_csv(osal.resume("run", rounds=3).folder / "queries.csv")
    assert extended == unbroken
    assert (len(extended), extended[:20]) == (30, stored_queries)


@pytest.mark.parametrize("name", ["run", "comparison"])
def test_every_stored_round_is_reported(name):
    measured = sorted(row["open_map"] for row in osal.report(name, out="report").rounds)
    assert measured == pytest.approx(sorted(column(f"{name}/rounds.csv", "open_map", float)), abs=1e-3)


def test_a_comparison_keeps_its_strategies_when_another_is_added():
    settings = {"data": "blobs.npz", "known": 3, "initial": 3, "budget": 10, "rounds": 2, "threads": 1}
    report = osal.compare(
        strategies="margin", learner="plain", seeds=2, limits=False, jobs=1, out="comparison", **settings
    )
    assert not report.left_out
    assert {row["strategy"] for row in report.rounds} == {"margin", "random", "limit-random-knowns", "limit-all-knowns"}


def test_a_project_keeps_its_answers_and_its_open_batch_and_goes_on():
    project = osal.Project("project")
    assert project.classes == ["ant", "bee", "kitten"]
    assert project.answers.to_dict("records") == read_csv(Path("answered.csv"))
    assert project.status().out == 20
    assert osal.import_answers("project", "answers.csv").new == 20
    assert project.answers["label"].tolist()[40:] == [
        label.replace("cat", "kitten") for label in column("answers.csv", "label")
    ]
    assert len(set(project.query(5)["id"]) - set(project.answers["id"])) == 5


def test_a_project_keeps_its_imports_and_can_take_one_back():
    imports = [(each.answers, each.is_taken_back) for each in osal.list_imports("project")]
    assert imports == [(30, False), (10, False), (1, True)]
    assert osal.undo_import("project", 1).cleared == 30
    assert len(osal.Project("project").answers) == 10
