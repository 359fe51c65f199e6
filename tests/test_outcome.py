"""What a project gives back: predictions, the status with its audit, and exports."""

import json

import numpy as np
import onnxruntime
import pytest
from conftest import blobs
from helpers import read_csv
from PIL import Image
from projects import WANTED, embedded_project, play, shown_in, write_answers, write_scenes
from scipy import stats

import osal
from osal import OsalError
from osal.conventions import generator
from osal.project.audit import draw_audit, estimate_counts, estimates
from osal.project.folder import ProjectFolder
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool


@pytest.fixture
def played(tmp_path):
    """A pool in which two of six overlapping classes are wanted, after 90 answers; and the right answers."""
    project, classes = embedded_project(tmp_path, 400, WANTED[:2], noise=1.2)
    truth = {name: label if label in WANTED[:2] else "unknown" for name, label in classes.items()}
    for _ in range(3):
        play(project, truth.get, budget=30)
    return project, truth


def precision_and_recall(rows, truth, names):
    rows = [row for row in rows if row["source"] != "person"]
    right = sum(row["label"] == truth[row["id"]] for row in rows if row["label"] in names)
    return right / sum(row["label"] in names for row in rows), right / sum(truth[row["id"]] in names for row in rows)


def test_the_threshold_balances_precision_and_recall(played):
    project, truth = played
    balanced = precision_and_recall(osal.predict(project).rows, truth, WANTED)
    strict = precision_and_recall(osal.predict(project, precision=0.95).rows, truth, WANTED)
    assert min(balanced) > 0.78
    assert strict[0] > balanced[0]
    assert strict[1] < balanced[1]
    with pytest.raises(OsalError, match="--accept is for a run"):
        osal.predict(project, accept=0.9)


def test_a_wanted_precision_is_met_or_refused_on_every_seed():
    precisions = []
    for seed in range(10):
        embeddings, clusters = blobs(400, seed, 1.2)
        truth = np.array([*WANTED[:2], *["unknown"] * 4])[clusters]
        learner = osal.ActiveLearner(embeddings, WANTED[:2], precision=0.95, seed=seed)
        for _ in range(3):
            rows = learner.query(30)
            learner.teach(rows, truth[rows])
        if learner.model.threshold_ is None:
            continue
        labels = learner.model.predict(embeddings)
        is_accepted = (labels != "unknown") & (learner.labels == np.array(None))
        precisions.append((labels == truth)[is_accepted].mean())
    assert len(precisions) >= 5
    assert min(precisions) >= 0.95


def test_an_audit_is_never_trained_on_and_measures_the_pool(played):
    project, truth = played
    before = osal.predict(project).rows
    osal.query(project, project / "audit.csv", audit=True)
    rows = read_csv(project / "audit.csv")
    assert (len(rows), {row["suggestion"] for row in rows}) == (200, {""})
    answers = [(row["id"], truth[row["id"]]) for row in rows]
    osal.import_answers(project, write_answers(project / "audit.csv", answers[:150]))
    assert osal.status(project).audit is None
    osal.import_answers(project, write_answers(project / "audit.csv", answers))
    assert [row["score"] for row in osal.predict(project).rows] == [row["score"] for row in before]
    audit = osal.status(project).audit
    for name in WANTED[:2]:
        true_rates = precision_and_recall(before, truth, [name])
        for interval, rate in zip((audit.precision[name], audit.recall[name]), true_rates, strict=True):
            assert interval.value == pytest.approx(rate, abs=0.15)
    knowns = sum(truth[row["id"]] != "unknown" for row in before if row["source"] != "person")
    assert audit.knowns.value == pytest.approx(knowns, rel=0.2)
    osal.edit(project, rename={"ant": "wasp"})
    osal.edit(project, add="ant")
    later = osal.status(project).audit
    assert (later.recall["wasp"], later.precision["ant"], later.answers_since) == (audit.recall["ant"], None, 0)


def test_the_audit_s_intervals_cover_the_truth(played):
    project, truth = played
    rows, log = osal.predict(project).rows, ProjectFolder(project).log()
    model, covered, widths = ProjectModel(pool := ProjectPool(ProjectFolder(project), log), log), [], []
    answers = {key: truth[name] for name, key in pool.files.items()}
    true_rates = precision_and_recall(rows, truth, ["ant"])
    for _ in range(50):
        log.batches.append(log.batches[-1])  # a new batch number gives a new draw
        precision, recall, _ = estimates(draw_audit(model).strata, WANTED[:2], answers.get, str)
        for interval, rate in zip((precision["ant"], recall["ant"]), true_rates, strict=True):
            covered.append(interval.low <= rate <= interval.high)
            widths.append(interval.high - interval.low)
    assert np.mean(covered) >= 0.9
    assert np.mean(widths) < 0.25


def test_a_recalled_audit_gives_its_images_back(project):
    play(project, shown_in, budget=20)
    osal.query(project, project / "audit.csv", audit=True)
    osal.edit(project, recall=True)
    assert len(play(project, shown_in, budget=50)) == 50
    assert osal.status(project).outlook.recent == 14


def test_the_threshold_holds_when_nearly_all_is_answered(tmp_path):
    project, classes = embedded_project(tmp_path, 40)
    answers = {name: label if label in WANTED else "unknown" for name, label in classes.items()} | {"0": "skip"}
    osal.import_answers(project, write_answers(tmp_path / "all.csv", answers.items()))
    new, labels = blobs(100, 7, 0.7)
    np.savez(tmp_path / "new.npz", train_embeddings=new)
    accepted = np.array([row["label"] != "unknown" for row in osal.predict(project, tmp_path / "new.npz").rows])
    assert (accepted == (labels < 3)).mean() > 0.93


def test_a_stratum_s_count_is_beta_binomial_and_covers_the_truth():
    sizes, asked, rng = np.array([500]), np.array([40]), generator(0)
    draws = [estimate_counts(sizes, asked, np.array([hits]), np.array([0.5]), rng)[1] for hits in range(41)]
    assert np.quantile(draws[7], 0.975) == pytest.approx(7 + stats.betabinom(460, 7.5, 33.5).ppf(0.975), abs=3)
    low, high = np.quantile(draws, [0.025, 0.975], axis=1)[..., 0]
    chances = [stats.hypergeom(500, true, 40).pmf(range(41)) @ ((low <= true) & (true <= high)) for true in range(501)]
    assert np.mean(chances) == pytest.approx(0.95, abs=0.015)


def test_the_status_finds_a_wrong_label_and_sees_predictions_settle(tmp_path):
    project, classes = embedded_project(tmp_path, noise=0.5)
    truth = {name: label if label in WANTED else "unknown" for name, label in classes.items()}
    answers = {name: truth[name] for name in generator(0).permutation(list(truth))[:150]} | {"7": "cat"}
    osal.import_answers(project, write_answers(tmp_path / "answers.csv", answers.items()))
    outlook = osal.status(project).outlook
    assert [(each.id, each.answer, each.expected) for each in outlook.suspects] == [("7", "cat", "ant")]
    assert outlook.changed < 0.02
    assert outlook.predicted["bee"] == pytest.approx(150 - list(answers.values()).count("bee"), abs=5)


def test_exports_keep_a_person_s_answers_apart(project):
    answers = {row["id"] for row in play(project, shown_in, budget=30)}
    osal.edit(project, rename={"ant": "../ant"})
    folder = osal.export(project, formats="csv,folders,imagefolder").folder
    rows = {kind: read_csv(folder / f"{kind}.csv") for kind in ("person", "sure", "doubtful")}
    assert {row["id"] for row in rows["person"]} == answers
    assert sum(map(len, rows.values())) == 120
    assert {path.name for path in (folder / "folders/person").iterdir()} == {"%2E.%2Fant", "bee", "cat", "unknown"}
    for line in (folder / "imagefolder/person/metadata.jsonl").read_text().splitlines():
        entry = json.loads(line)
        copy, original = folder / "imagefolder/person" / entry["file_name"], project.parent / "photos" / entry["id"]
        assert copy.read_bytes() == original.read_bytes()
        assert not copy.samefile(original)
    with pytest.raises(OsalError, match="among the project's own images"):
        osal.export(project, formats="folders", out=project.parent / "photos/sorted")


def test_the_onnx_model_gives_the_same_answers_without_osal(project, tmp_path):
    play(project, shown_in, budget=30)
    session = onnxruntime.InferenceSession(osal.export(project, formats="onnx").folder / "model.onnx")
    notes = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    rows = osal.predict(project, new := write_scenes(tmp_path / "new", 6, seed=5)).rows
    shape, how = (notes["size"],) * 2, Image.Resampling[notes["interpolation"].upper()]
    pixels = np.stack([Image.open(new / row["id"]).convert("RGB").resize(shape, how) for row in rows])
    labels, confidence, scores = session.run(None, {"pixels": pixels})
    assert [notes["classes"][label] for label in labels] == [row["label"] for row in rows]
    np.testing.assert_allclose(scores, [row["score"] for row in rows], atol=0.1)
    np.testing.assert_allclose(confidence, [row["confidence"] for row in rows], atol=0.05)
