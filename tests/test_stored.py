"""data/format-1.zip was written by osal 0.1.0. Every later version must open all of it; never write it again."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from helpers import ROOT, read_csv
from projects import play, stored

import osal
from osal.project.folder import ProjectFolder
from osal.project.pool import ProjectPool
from osal.storage.store import Store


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
    """It stopped after ten queries, and must end as a run that never stopped does on this machine.

    The machine that stored the finished run rounded its sums differently, which can tip one of the later picks.
    """
    stored_queries = read_csv(tmp_path / "run/queries.csv")
    resumed = read_csv(osal.resume("interrupted").folder / "queries.csv")
    unbroken = read_csv(osal.run("interrupted/config.yaml", out="unbroken").folder / "queries.csv")
    assert resumed == unbroken
    assert (len(resumed), resumed[:10]) == (len(stored_queries), stored_queries[:10])
    assert sum(query not in stored_queries for query in resumed) <= 1
    assert read_csv(tmp_path / "interrupted/initial.csv") == read_csv(tmp_path / "run/initial.csv")


def test_runs_and_comparisons_are_reported():
    assert len(osal.report("run", out="first").rounds) == 4
    assert osal.report("comparison", out="second").rankings[0].ranked


def test_a_comparison_of_0_2_0_is_reported_whole_and_takes_another_strategy(tmp_path, monkeypatch):
    shutil.unpack_archive(ROOT / "tests/data/comparison-0.2.0.zip", tmp_path / "0.2.0")
    monkeypatch.chdir(tmp_path / "0.2.0")
    then = read_csv(Path("comparison/rounds.csv"))
    now = osal.report("comparison", out="report").rounds
    assert sorted(row["auroc"] for row in now) == pytest.approx(sorted(float(row["auroc"]) for row in then), abs=1e-3)

    settings = {"data": "blobs.npz", "known": 3, "initial": 3, "budget": 10, "rounds": 2, "threads": 1}
    report = osal.compare(
        strategies="margin", learner="plain", seeds=2, limits=False, jobs=1, out="comparison", **settings
    )
    assert not report.left_out
    assert {row["strategy"] for row in report.rounds} == {"margin", *(row["strategy"] for row in then)}


def test_a_project_keeps_its_answers_and_its_open_batch_and_goes_on(tmp_path):
    status = osal.status("project")
    assert (status.answers, status.out) == ({"ant": 7, "bee": 13, "kitten": 5, "unknown": 15, "skip": 0}, 20)
    assert osal.import_answers("project", "answers.csv").new == 20
    play(tmp_path / "project", lambda _: "cat", budget=5)
    assert (
        list(stored("project").values()).count("kitten")
        == sum(row["label"] == "cat" for row in read_csv(tmp_path / "answers.csv")) + 10
    )


def format_of(folder):
    with closing(sqlite3.connect(f"{folder}/osal.db")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("name", ["run", "project"])
def test_it_is_migrated_with_the_behaviour_that_it_had(name, tmp_path):
    with Store.read(tmp_path / name) as store:
        settings = store.facts()["settings"]
    assert (format_of(name), settings["separate_copies"], settings["bit_depth"]) == (2, False, 16)


@pytest.mark.parametrize("name", ["run", "project"])
def test_a_read_only_folder_is_migrated_in_memory(name, tmp_path, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: name not in Path(path).parts)
    before = {path: path.read_bytes() for path in (tmp_path / name).iterdir()}
    for _ in range(2):
        osal.predict(name, out="again.csv")
    assert [row["label"] for row in read_csv(tmp_path / "again.csv")] == [
        row["label"] for row in read_csv(tmp_path / f"{name}.csv")
    ]
    if name == "project":
        assert osal.status(name).out == 20
        with pytest.raises(osal.OsalError, match=r"read-?only"):
            osal.import_answers(name, "answers.csv")
    assert {path: path.read_bytes() for path in (tmp_path / name).iterdir()} == before


def test_a_migration_that_is_cut_short_leaves_format_1(monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr("osal.storage.migrations._keep_embeddings", lambda *_: sys.exit())
        stored("project")
    assert format_of("project") == 1
    assert len(stored("project")) == 40


def test_several_openers_migrate_once():
    with ThreadPoolExecutor(6) as threads:
        assert [len(answers) for answers in threads.map(stored, ["project"] * 6)] == [40] * 6


def test_the_migration_keeps_the_embeddings_of_answers(tmp_path):
    log = ProjectFolder("project").log()
    (tmp_path / "project/images.db").unlink()
    (tmp_path / "pool.npz").unlink()
    assert ProjectPool(ProjectFolder("project"), log).keys == sorted(log.latest)


def test_answers_are_read_and_classes_edited_without_torch():
    program = "import osal, sys; osal.edit('project', add='dog'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
