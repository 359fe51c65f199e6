"""`ActiveLearner`, and the runs and projects that stand on it."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CLASSES, blobs, picture
from helpers import ROOT

import osal
from osal import ActiveLearner, OsalError
from osal.conventions import generator
from osal.core.batches import spot_checks
from osal.strategies import Strategy

X, CLUSTERS = blobs(100, 1, 0.8)
WANTED = ["ant", "bee"]
TRUTH = np.array([*WANTED, *["unknown"] * 4])[CLUSTERS]


def taught(images=X, rounds=2, **options):
    learner = ActiveLearner(images, WANTED, **options)
    for _ in range(rounds):
        rows = learner.query(20)
        learner.teach(rows, TRUTH[rows])
    return learner


def test_the_library_s_tour(tmp_path):
    learner = osal.ActiveLearner(X, classes=["ant", "bee"], strategy="scout", seed=0)
    rows = learner.query(48)
    learner.teach(rows, TRUTH[rows])
    assert (rows.shape, rows.dtype.kind) == ((48,), "i")
    assert isinstance(learner.model, osal.OpenSetClassifier)

    model = osal.OpenSetClassifier(learner="selftrain").fit(X, learner.labels)
    assert (model.predict(X) == TRUTH).mean() > 0.9
    assert model.predict_proba(X).shape == (600, 3)
    assert "unknown" in model.classes_
    assert model.score_samples(X)[TRUTH != "unknown"].mean() > model.score_samples(X)[TRUTH == "unknown"].mean()
    model.save(tmp_path / "model")
    assert np.array_equal(osal.load(tmp_path / "model").predict(X), model.predict(X))

    np.save(tmp_path / "pool.npy", X)
    osal.init(tmp_path / "project", tmp_path / "pool.npy", WANTED)
    project = osal.Project(tmp_path / "project")
    batch = project.query(48)
    project.teach({"0": "ant"})
    project.teach(batch.assign(label=TRUTH[batch["id"].astype(int)]))
    assert isinstance(batch, pd.DataFrame)
    assert (osal.load(tmp_path / "project").predict(X) == TRUTH).mean() > 0.9


@pytest.mark.parametrize("strategy", ["scout", "mqnet:steps=10", "eaoa"])
def test_a_run_a_project_and_a_bare_learner_make_the_same_picks(strategy, tmp_path):
    """Knowns are rare, so that spot checks are drawn, and a fifth of the pool are near-duplicates."""
    rng = np.random.default_rng(0)
    clusters = np.r_[np.repeat(np.arange(40), 20), rng.integers(40, size=200)]
    points = rng.normal(size=(40, 24))[clusters] + 0.5 * rng.normal(size=(1000, 24))
    clusters[800:] = clusters[:800:4]
    points[800:] = points[:800:4] + 0.01 * rng.normal(size=(200, 24))
    np.save(tmp_path / "pool.npy", points.astype("f4"))
    names = np.array([*WANTED, *(f"other {number}" for number in range(38))])
    arrays = {"train_embeddings": points.astype("f4"), "train_labels": clusters, "classes": names}
    np.savez(tmp_path / "data.npz", **arrays, test_embeddings=points[:100] + 0.1, test_labels=clusters[:100])
    truth = np.where(clusters < 2, names[clusters], "unknown")
    settings = {"strategy": strategy, "learner": "selftrain", "threshold": "f1", "seed": 3}
    settings |= {"spot_checks": 0.25, "defer_duplicates": True, "training": {"epochs": 1, "min_steps": 10}}

    run = osal.run(
        data=tmp_path / "data.npz",
        known_classes=WANTED,
        initial=0,
        rounds=4,
        budget=48,
        out=tmp_path / "run",
        **settings,
    )
    osal.init(tmp_path / "project", tmp_path / "pool.npy", WANTED, **settings)
    project = osal.Project(tmp_path / "project")
    learner = ActiveLearner(points.astype("f4"), WANTED, **settings)
    unchecked = ActiveLearner(points.astype("f4"), WANTED, **settings | {"spot_checks": 0})
    for _, queries in run.tables["queries"].groupby("round"):
        rows = learner.query(48)
        batch = project.query(48)
        assert rows.tolist() == batch["id"].astype(int).tolist() == queries["id"].astype(int).tolist()
        has_checks = unchecked.query(48).tolist() != rows.tolist()
        project.teach(dict(zip(batch["id"], truth[rows], strict=True)))
        for each in (learner, unchecked):
            each.teach(rows, truth[rows])
    assert has_checks
    assert learner.model.threshold_ == pytest.approx(project.model.threshold_) == run.model.threshold_


def test_a_query_repeats_until_it_is_answered_and_avoids_what_is_pending():
    learner = taught()
    rows = learner.query(30)
    assert np.array_equal(learner.query(30), rows)
    assert not np.intersect1d(learner.query(30, pending=rows), rows).size
    assert not np.intersect1d(learner.query(30, exclude=rows), rows).size
    assert not np.array_equal(taught(seed=1).query(30), rows)


def test_answers_are_replaced_skipped_and_taken_back():
    learner = ActiveLearner(X, WANTED)
    assert learner.suggest([0]).tolist() == [None]
    learner.teach([0, 100, 200, 300, 400], ["bee", "bee", "skip", "Unknown", "ant"])
    learner.teach([0, 400], ["ant", None])
    assert learner.labels[::100].tolist() == ["ant", "bee", "skip", "unknown", None, None]
    assert sorted(learner.query(1000)) == sorted(set(range(600)) - {0, 100, 200, 300})


def test_a_model_stays_as_it_was_when_more_is_taught():
    learner = taught()
    model = learner.model
    before = model.predict_proba(X)
    learner.teach(np.arange(100, 200), ["ant"] * 100)
    assert np.array_equal(model.predict_proba(X), before)
    assert not np.array_equal(learner.model.predict_proba(X), before)
    assert (taught().suggest(np.arange(600)) == TRUTH).mean() > 0.9


def test_near_duplicates_come_last_and_are_never_barred():
    frames = np.r_[X[::10], X[0] + 0.001 * generator(0).normal(size=(9, 16))].astype("f4")
    is_burst = np.r_[True, np.zeros(59, bool), np.ones(9, bool)]
    learner = ActiveLearner(frames, WANTED)
    rows = learner.query(60)
    learner.teach(rows, ["unknown"] * 60)
    assert is_burst[rows].sum() == 1
    assert is_burst[learner.query(60)].tolist() == [True] * 9


def test_spot_checks_take_sure_images_and_only_where_knowns_are_rare():
    memberships = np.full((1000, 2), 0.01)
    memberships[::25, 0] = 0.95
    candidates = np.arange(100, 1000)
    checks = spot_checks(memberships, candidates, 12, generator(0))
    assert len(set(checks)) == 12 and np.isin(checks, candidates).all() and (memberships[checks, 0] > 0.9).all()
    memberships[::4, 1] = 0.95
    assert not len(spot_checks(memberships, candidates, 12, generator(0)))


def test_a_strategy_sees_shuffled_positions():
    class First(Strategy):
        cold_start = True

        def select(self, view):
            return view.candidates[: view.budget]

    assert len(set(CLUSTERS[ActiveLearner(X, WANTED, strategy=First).query(30)])) == len(CLASSES)


@pytest.mark.parametrize("encoder", [None, "convnet", torch.nn.Flatten()], ids=["embeddings", "convnet", "module"])
def test_on_arrays_it_writes_no_file_and_leaves_the_host_s_generators_alone(encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "cache"))
    images = np.stack([picture(label, generator(row), 8) for row, label in enumerate(CLUSTERS)]) if encoder else X

    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before = states()
    learner = taught(images, encoder=encoder, image_size=encoder and 8, training={"epochs": 1, "min_steps": 20})
    assert learner.model.score(images, TRUTH) > 0.7
    assert states() == before
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ActiveLearner(X, []), "at least one class"),
        (lambda: ActiveLearner(X, 3), "classes = 3"),
        (lambda: ActiveLearner(X, ["ant", "unknown"]), "cannot be a class name"),
        (lambda: ActiveLearner(X, ["ant", "ant"]), "a name twice"),
        (lambda: ActiveLearner(X[0], WANTED), "N x D array"),
        (lambda: ActiveLearner([], WANTED), "holds no images"),
        (lambda: ActiveLearner(7, WANTED), "expected an array"),
        (lambda: ActiveLearner(X * np.nan, WANTED), "row 0 of X is not finite"),
        (lambda: ActiveLearner(X, WANTED, strategy="scuot"), "did you mean 'scout'"),
        (lambda: ActiveLearner(X, WANTED, strategy=len), "strategy = "),
        (lambda: ActiveLearner(X, WANTED, seed="one"), "seed = 'one'"),
        (lambda: ActiveLearner(X, WANTED, training={"epoch": 1}), "did you mean 'training.epochs'"),
        (lambda: ActiveLearner(X, WANTED).model, "no model before"),
        (lambda: ActiveLearner(X, WANTED).query(2.5), "budget = 2.5"),
        (lambda: ActiveLearner(X, WANTED).query(0), "budget = 0"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(OsalError, match=message):
        call()


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        ([0, 1], ["ant", "bea"], "did you mean 'bee'"),
        ([0, 1], ["ant"], "2 rows and 1 labels"),
        ([0, 0], ["ant", "bee"], "row 0 is given twice"),
        ([0, 600], ["ant", "bee"], "run from 0 to 599"),
        ([0, -1], ["ant", "bee"], "run from 0 to 599"),
        ([True, False], ["ant", "bee"], "expected a list or an array of positions"),
        ([0, 1], [0, 1], "no class named"),
    ],
)
def test_one_faulty_answer_keeps_all_out(rows, labels, message):
    learner = ActiveLearner(X, WANTED)
    with pytest.raises(OsalError, match=message):
        learner.teach(rows, labels)
    assert set(learner.labels) == {None}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strategy": "pal"},
        {
            "strategy": ROOT / "strategies/doubtful_knowns.py",
            "learner": ROOT / "strategies/prototype_learner.py",
            "detector": f"{ROOT}/strategies/nearest_label_detector.py:neighbours=4",
        },
    ],
    ids=["default", "with a state", "from files"],
)
def test_a_pickled_learner_and_its_model_go_on_as_they_would_have(options):
    learner = taught(**options)
    again, model = pickle.loads(pickle.dumps((learner, learner.model)))
    assert np.array_equal(again.query(20), learner.query(20))
    assert np.array_equal(model.predict_proba(X), learner.model.predict_proba(X))


def test_it_trains_where_the_host_has_turned_gradients_off():
    options = {"strategy": "lfosa", "neck": 8, "training": {"epochs": 1, "min_steps": 5}}
    with torch.no_grad():
        labels = taught(**options).labels
        assert not torch.is_grad_enabled()
    assert np.array_equal(labels, taught(**options).labels)
