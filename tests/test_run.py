import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import CLASSES, QUICK
from helpers import read_csv

import osal
from osal import OsalError
from osal.storage.store import Store

COLUMNS = (
    "strategy learner detector budget known_share seed round queried accuracy precision recall auroc fpr95 seconds"
)
STATEFUL = """
from osal.strategies import Strategy

class Skipping(Strategy):
    def select(self, view):
        view.state["skip"] = view.state.get("skip", 0) + int(view.rng.integers(1, 9))
        return view.candidates[view.state["skip"] :][: view.budget]
"""


@pytest.fixture(scope="module")
def options(embeddings):
    return {"strategy": "pal", "data": embeddings, "known_classes": "bee,dog,eel", "budget": 25, "rounds": 3, **QUICK}


@pytest.fixture(scope="module")
def finished(options, tmp_path_factory):
    return osal.run(out=tmp_path_factory.mktemp("run"), **options)


def outcome(folder):
    rounds = [row | {"seconds": None} for row in read_csv(folder / "rounds.csv")]
    return rounds, read_csv(folder / "queries.csv"), read_csv(folder / "metrics.csv")


def test_rounds_follow_from_the_queries(finished):
    rounds, queries, metrics = outcome(finished.folder)
    assert list(rounds[0])[:14] == COLUMNS.split()
    assert list(queries[0]) == ["round", "id", "answer"]
    assert len({row["id"] for row in queries + read_csv(finished.folder / "initial.csv")}) == 15 + 75
    for row in queries:
        truth = CLASSES[int(row["id"]) // 120]
        assert row["answer"] == (truth if truth in ("bee", "dog", "eel") else "unknown")
    hits = [sum(row["answer"] != "unknown" for row in queries if row["round"] == str(n)) for n in range(4)]
    assert [row["queried"] for row in rounds] == ["0", "25", "50", "75"]
    assert [row["precision"] for row in finished.rounds] == [None, *(count / 25 for count in hits[1:])]
    assert [row["recall"] for row in finished.rounds] == pytest.approx((15 + np.cumsum(hits)) / 360)
    assert finished.rounds[-1]["accuracy"] == float(metrics[0]["accuracy"]) > 0.9
    assert finished.rounds[-1]["selector_auroc"] > 0.7
    assert (finished.folder / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_stored_config_repeats_the_run(finished, tmp_path):
    assert outcome(osal.run(finished.folder / "config.yaml", out=tmp_path).folder) == outcome(finished.folder)
    with Store.read(finished.folder) as store:
        assert store.facts()["versions"].keys() >= {"osal", "torch", "python"}


@pytest.mark.parametrize("strategy", ["pal", "stateful"])
@pytest.mark.parametrize(
    ("step", "calls"), [("record", 0), ("save", 2), ("measure", 1), ("propose", 2), ("record", 2), ("save", 4)]
)
def test_resume_after_a_stop_before_any_write(step, calls, strategy, options, finished, tmp_path, monkeypatch):
    if strategy == "stateful":
        (tmp_path / "mine.py").write_text(STATEFUL)
        options = options | {"strategy": tmp_path / "mine.py"}
        finished = osal.run(out=tmp_path / "unbroken", **options)
    original, made = getattr(Store, step), []

    def failing(*arguments, **keywords):
        if len(made) == calls:
            raise KeyboardInterrupt
        made.append(original(*arguments, **keywords))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, step, failing)
        osal.run(out=tmp_path / "run", **options)
    assert outcome(osal.resume(tmp_path / "run").folder) == outcome(finished.folder)


def test_resume_after_a_real_kill_of_a_convnet(photos, tmp_path):
    options = {"data": photos, "encoder": "convnet", "budget": 10, "rounds": 4, "threads": 1, **QUICK}
    flags = [f"--set={key}={value}" for key, value in options.items()]
    process = subprocess.Popen([sys.executable, "-m", "osal", "run", *flags, "--out", tmp_path / "killed"])
    queries, deadline = tmp_path / "killed/queries.csv", time.monotonic() + 120
    while not (queries.exists() and read_csv(queries)) and time.monotonic() < deadline:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert 0 < len(read_csv(queries)) < 40
    assert outcome(osal.resume(tmp_path / "killed").folder) == outcome(
        osal.run(out=tmp_path / "whole", **options).folder
    )


def test_a_finished_run_is_extended_without_redoing_a_round(options, finished, tmp_path, osal_command, monkeypatch):
    first = osal.run(out=tmp_path / "run", **options | {"rounds": 1})
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Store, "measure", lambda *_: sys.exit())
        osal.resume(first.folder, rounds=3)
    with pytest.raises(OsalError, match="no final model"):
        osal.load(first.folder)
    assert osal_command("resume", first.folder)[0] == 0
    assert outcome(first.folder) == outcome(finished.folder)
    assert osal.resume(first.folder).rounds[:2] == first.rounds  # with their times
    assert "has 3; give the number" in osal_command("resume", first.folder, "--rounds", 2)[2]


def test_a_result_has_its_model_its_tables_and_its_figures(finished, embeddings):
    arrays = np.load(embeddings)
    truth = [name if name in ("bee", "dog", "eel") else "unknown" for name in np.array(CLASSES)[arrays["test_labels"]]]
    assert finished.model.score(arrays["test_embeddings"], truth) == finished.test.metrics[0]["open_accuracy"]
    assert finished.tables["rounds"]["accuracy"].tolist() == [row["accuracy"] for row in finished.rounds]
    assert finished.tables["queries"].groupby("round").size().tolist() == [15, 25, 25, 25]
    assert (
        finished.tables["scores"]["score"].tolist() == finished.model.score_samples(arrays["test_embeddings"]).tolist()
    )
    assert list(finished.figures) == ["curves", "histograms", "roc", "reliability"]
    assert finished.figures["curves"].axes[0].lines[0].get_xdata().tolist() == [0, 25, 50, 75]


def test_no_output_takes_the_place_of_a_user_s_file(finished, tmp_path):
    for write, name in ((osal.evaluate, "metrics.csv"), (osal.report, "report.html")):
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_text("mine")
        with pytest.raises(OsalError, match="not an empty folder"):
            write(finished.folder, out=tmp_path / name)
        for _ in range(2):
            write(finished.folder, out=tmp_path / f"own {name}")


def test_the_last_round_takes_what_is_left(options, tmp_path):
    result = osal.run(out=tmp_path, **options | {"budget": 400, "rounds": 5})
    assert [row["queried"] for row in result.rounds] == [0, 400, 705]
    assert result.rounds[-1]["recall"] == 1


@pytest.mark.parametrize("initial", [0, 120])
def test_starting_with_no_labels_or_with_only_unknowns_left(initial, options, tmp_path):
    result = osal.run(out=tmp_path, **options | {"initial": initial})
    assert result.rounds[-1]["accuracy"] > 0.85
    assert (result.rounds[-1]["precision"] == 0) == (initial == 120)


def test_a_closed_set_has_no_ood_metrics(embeddings, tmp_path):
    result = osal.run(out=tmp_path, data=embeddings, known=6, rounds=1, **QUICK)
    assert (result.rounds[-1]["auroc"], result.rounds[-1]["precision"]) == (None, 1)


def test_nothing_is_overwritten(finished, options, tmp_path):
    before = outcome(finished.folder)
    with pytest.raises(OsalError, match="already holds a run"):
        osal.run(out=finished.folder, **options)
    assert outcome(osal.resume(finished.folder).folder) == outcome(finished.folder) == before
    (tmp_path / "rounds.csv").write_text("mine")
    with pytest.raises(OsalError, match="not an empty folder"):
        osal.run(out=tmp_path, **options)


def test_one_process_at_a_time(finished):
    with Store.open(finished.folder), pytest.raises(OsalError, match="another osal process"):
        osal.resume(finished.folder)


def test_changed_data_is_refused(embeddings, tmp_path):
    data = shutil.copy(embeddings, tmp_path / "data.npz")
    osal.run(out=tmp_path / "run", data=data, rounds=0)
    arrays = dict(np.load(data))
    arrays["train_embeddings"][7, 0] += 1
    np.savez(data, **arrays)
    with pytest.raises(OsalError, match="data changed"):
        osal.resume(tmp_path / "run")


def test_a_later_format_is_refused(finished, tmp_path):
    copy = shutil.copytree(finished.folder, tmp_path / "copy")
    sqlite3.connect(copy / "osal.db").execute("PRAGMA user_version = 3").connection.close()
    with pytest.raises(OsalError, match="has format 3"):
        osal.resume(copy)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ("view.candidates[:3]", "must return 25 positions"),
        ("view.candidates[[0] * view.budget]", "chose an image twice"),
        ("[view.task.known[0], *view.candidates[1 : view.budget]]", "not among view.candidates"),
    ],
)
def test_the_loop_checks_the_batch(batch, message, options, tmp_path):
    source = STATEFUL.replace('view.candidates[view.state["skip"] :][: view.budget]', batch)
    (tmp_path / "bad.py").write_text(source)
    with pytest.raises(OsalError, match=message):
        osal.run(out=tmp_path / "run", **options | {"strategy": tmp_path / "bad.py"})
