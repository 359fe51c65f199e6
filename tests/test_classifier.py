"""`OpenSetClassifier`, as scikit-learn and a notebook use it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import CLASSES, blobs, picture
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn
from torchvision import datasets, transforms

import osal
from osal import OpenSetClassifier, OsalError
from osal.evaluation.reliability import calibration_error

NAMES = np.array(["ant", "bee", "cat", "unknown", "unknown", "unknown"])
X, CLUSTERS = blobs(100, 1, 0.8)
NEW, NEW_CLUSTERS = blobs(300, 2, 0.8)
Y = NAMES[CLUSTERS]
PIXELS = np.stack([picture(label, np.random.default_rng(row)) for row, label in enumerate(CLUSTERS[::5])])
QUICK = {"epochs": 2, "min_steps": 30, "batch_size": 32}
ONE_MORE_CLASS = '`classes_` and the probabilities have one more entry than y has classes: "unknown"'
DO_NOT_APPLY = {
    "check_classifiers_classes": ONE_MORE_CLASS,
    "check_classifiers_train": ONE_MORE_CLASS,
    "check_supervised_y_2d": "a column of labels, as MedMNIST has them, needs no warning",
}


def small_network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU(), nn.Dropout(0.1), nn.AdaptiveAvgPool2d(1), nn.Flatten())


@parametrize_with_checks([OpenSetClassifier()], expected_failed_checks=lambda _: DO_NOT_APPLY, xfail_strict=True)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_it_names_new_images_and_its_probabilities_are_calibrated():
    model = OpenSetClassifier().fit(X, Y)
    probabilities = model.predict_proba(NEW)
    assert model.classes_.tolist() == ["ant", "bee", "cat", "unknown"]
    assert model.score(NEW, NAMES[NEW_CLUSTERS]) > 0.85
    np.testing.assert_allclose(probabilities.sum(1), 1)
    assert (
        calibration_error(probabilities.max(1), model.classes_[probabilities.argmax(1)] == NAMES[NEW_CLUSTERS]) < 0.05
    )
    assert np.array_equal(model.predict(NEW) != "unknown", model.score_samples(NEW) >= model.threshold_)


def test_columns_follow_the_sorted_classes_wherever_unknown_falls():
    model = OpenSetClassifier().fit(X, np.where(Y == "bee", "wasp", Y))
    assert model.classes_.tolist() == ["ant", "cat", "unknown", "wasp"]
    assert model.predict_proba(X[CLUSTERS == 1]).mean(0).argmax() == 3


def test_numbers_stay_numbers_and_missing_labels_are_unlabelled():
    numbers = np.where(CLUSTERS < 3, 10 - CLUSTERS, -1)
    is_labelled = np.arange(len(X)) % 4 == 0
    forms = (
        np.where(is_labelled, numbers, np.nan),
        np.where(is_labelled, numbers, None),
        pd.Series(numbers, dtype="Int64").where(is_labelled),
    )
    first, *others = (OpenSetClassifier(learner="selftrain").fit(X, y) for y in forms)
    assert first.classes_.tolist() == [-1, 8, 9, 10]
    assert first.score(X, numbers) > 0.9
    assert all(np.array_equal(first.predict_proba(NEW), other.predict_proba(NEW)) for other in others)


def test_a_score_leaves_unlabelled_images_out():
    model = OpenSetClassifier().fit(X, Y)
    some = np.where(np.arange(len(X)) % 4 == 0, Y, None)
    some[1] = "skip"
    assert model.score(X, some) == (model.predict(X[::4]) == Y[::4]).mean()
    assert model.score(X, ["wasp"] * len(X)) == 0


def test_a_skip_does_not_turn_numbers_into_text():
    assert OpenSetClassifier().fit(X, ["skip", *CLUSTERS[1:]]).classes_.tolist() == [-1, 0, 1, 2, 3, 4, 5]


def test_without_an_unknown_label_it_keeps_a_share_of_the_knowns():
    model = OpenSetClassifier(accept=0.8).fit(X[CLUSTERS < 3], Y[CLUSTERS < 3])
    is_unknown = model.predict(NEW) == "unknown"
    # A model that saw fewer labels is less sure of itself, so cross-validation errs towards keeping.
    assert 0.8 <= (~is_unknown)[NEW_CLUSTERS < 3].mean() < 0.88
    assert np.array_equal(model.predict_proba(NEW)[:, -1], is_unknown)


def test_one_class_is_told_from_the_unknowns():
    wanted = np.where(NAMES == "ant", "ant", "unknown")
    assert OpenSetClassifier().fit(X, wanted[CLUSTERS]).score(NEW, wanted[NEW_CLUSTERS]) > 0.95
    with pytest.raises(OsalError, match="with one class, its detector scores all images alike"):
        OpenSetClassifier(learner="plain").fit(X, wanted[CLUSTERS])
    learner = osal.ActiveLearner(X, ["ant"], learner="plain")
    learner.teach(range(0, 600, 10), wanted[CLUSTERS[::10]])
    with pytest.raises(OsalError, match="scores all images alike"):
        learner.model.predict(NEW)


def test_it_works_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), OpenSetClassifier())
    search = GridSearchCV(pipeline, {"opensetclassifier__detector": ["msp", "energy"]}, cv=2, scoring="neg_log_loss")
    assert search.fit(pd.DataFrame(X), Y).best_score_ > -0.6


def test_a_tuple_of_numbers_is_one_embedding():
    rows = list(pd.DataFrame(X).itertuples(index=False))
    expected = OpenSetClassifier().fit(X, Y).score_samples(X)
    assert np.array_equal(OpenSetClassifier().fit(rows, Y).score_samples(rows), expected)
    assert np.array_equal(*(osal.ActiveLearner(pool, ["ant"]).query(9) for pool in (rows, X)))


def test_every_form_of_the_same_images_gives_the_same_model(tmp_path):
    paths = [tmp_path / "photos" / name / f"{row:03}.png" for row, name in enumerate(Y[::5])]
    for path, pixels in zip(paths, PIXELS, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    dataset = datasets.ImageFolder(tmp_path / "photos", transforms.ToTensor())
    model = OpenSetClassifier(encoder=small_network(), image_size=16)
    expected = model.fit(PIXELS, Y[::5]).score_samples(PIXELS)
    tensor = torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255
    for images in (paths, list(map(Image.fromarray, PIXELS)), tensor, list(PIXELS), dataset, tmp_path / "photos"):
        np.testing.assert_allclose(model.fit(images, Y[::5]).score_samples(images), expected, atol=1e-4)
    for labelled in (dataset, tmp_path / "photos"):
        np.testing.assert_allclose(model.fit(labelled).score_samples(PIXELS), expected, atol=1e-4)
    assert model.predict(Image.open(paths[0])).shape == (1,)
    model.save(tmp_path / "model")
    assert osal.predict(tmp_path / "model", paths).table["id"].tolist() == list(map(str, paths))


@pytest.mark.parametrize(
    ("images", "options"),
    [
        (X[::5], {"learner": "selftrain", "detector": "knn"}),
        (PIXELS, {"encoder": small_network(), "image_size": 16, "learner": "godin", "training": QUICK}),
        (PIXELS, {"encoder": small_network(), "image_size": 16, "finetune": True, "training": QUICK}),
        (PIXELS, {"encoder": "convnet", "training": QUICK}),
    ],
    ids=["embeddings", "a detector that searches the pixels", "fine-tuned", "from pixels"],
)
def test_a_saved_or_pickled_model_decides_as_it_did(images, options, tmp_path):
    model = OpenSetClassifier(**options).fit(images, Y[::5])
    model.save(tmp_path / "model")
    for again in (osal.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(again.predict(images), model.predict(images))
        np.testing.assert_allclose(again.predict_proba(images), model.predict_proba(images), atol=1e-6)


def test_a_saved_model_takes_its_module_again_where_the_cache_lacks_it(tmp_path, monkeypatch):
    model = OpenSetClassifier(encoder=small_network(), image_size=16).fit(PIXELS, Y[::5])
    model.save(tmp_path / "model")
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "empty"))
    with pytest.raises(OsalError, match="the cache no longer holds it"):
        osal.load(tmp_path / "model").predict(PIXELS)
    assert np.array_equal(osal.load(tmp_path / "model", encoder=small_network()).predict(PIXELS), model.predict(PIXELS))
    with pytest.raises(OsalError, match="are not those"):
        osal.load(tmp_path / "model", encoder=nn.Sequential(small_network(), nn.Tanh())).predict(PIXELS)


def test_a_model_of_a_data_frame_refuses_its_columns_in_another_order(tmp_path):
    frame = pd.DataFrame(X).add_prefix("feature")
    learner = osal.ActiveLearner(frame, NAMES[:3])
    learner.teach(range(0, 600, 10), Y[::10])
    learner.model.save(tmp_path / "model")
    for model in (learner.model, osal.load(tmp_path / "model")):
        assert model.score(frame, Y) > 0.8
        with pytest.raises(OsalError, match="feature names should match"):
            model.predict(frame.iloc[:, ::-1])


def test_saving_overwrites_only_a_model(tmp_path):
    model = OpenSetClassifier().fit(X, Y)
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(2):
        model.save(tmp_path / "model")
    with pytest.raises(OsalError, match="is no saved model"):
        model.save(tmp_path / "notes.txt")
    with pytest.raises(OsalError, match="is no model that osal saved"):
        osal.load(tmp_path / "notes.txt")


def test_a_module_is_trained_as_a_copy_and_from_its_own_weights():
    network = small_network()
    before = network[0].weight.clone()

    def first_layer(**training):
        model = OpenSetClassifier(encoder=network, image_size=16, finetune=True, training=QUICK | training)
        return next(model.fit(PIXELS, Y[::5]).predictor.network.backbone.parameters())

    assert torch.equal(first_layer(encoder_rate=0), before)
    assert torch.equal(first_layer(), first_layer())
    assert not torch.equal(first_layer(), before)
    assert torch.equal(network[0].weight, before)


def test_a_timm_model_is_fine_tuned_in_a_run_and_serves_later_commands(photos, tiny_timm, osal_command):
    flags = "--data", photos, "--encoder", tiny_timm, "--image-size", 32, "--finetune", "--set", "training.min_steps=40"
    assert osal_command("train", *flags, "--set", "training.epochs=1", "--set", "accept=0.99", "--out", "run")[0] == 0
    model = osal.load("run")
    assert model.finetune
    assert model.score(photos / "test", np.repeat(CLASSES, 8)) > 0.9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: OpenSetClassifier().predict(X), "not fitted"),
        (lambda: OpenSetClassifier().fit(X, Y[1:]), "600 images, and y has 599"),
        (lambda: OpenSetClassifier().fit(X, [None] * 600), "names no class"),
        (lambda: OpenSetClassifier().fit(X, ["Ant", *Y[1:]]), "'Ant' and 'ant' differ only"),
        (lambda: OpenSetClassifier().fit(X, ["unknown ", *Y[1:]]), "'unknown' and 'unknown ' differ only"),
        (lambda: OpenSetClassifier().fit(X, np.array([np.nan, *Y[1:]])), "the text 'nan'"),
        (lambda: osal.ActiveLearner(X, ["ant", "ant "]), "differ only"),
        (lambda: osal.ActiveLearner(pd.DataFrame({"path": ["a.jpg"]}), ["ant"]), "column 'path' holds no numbers"),
        (lambda: OpenSetClassifier().fit(X, "ant"), "expected a list or an array"),
        (lambda: OpenSetClassifier().fit(X, X[:, 0]), "neither a name nor a whole number"),
        (lambda: OpenSetClassifier().fit({"a": 1}, Y), "expected an array"),
        (lambda: OpenSetClassifier().fit(None, Y), "expected an array"),
        (lambda: OpenSetClassifier(learner=3).fit(X, Y), "learner = 3"),
        (lambda: OpenSetClassifier(learner=dict).fit(X, Y), "dict is no learner"),
        (lambda: OpenSetClassifier(accept="most").fit(X, Y), "accept = 'most'"),
        (lambda: OpenSetClassifier(finetune=True).fit(X, Y), "finetune needs a timm model"),
        (lambda: OpenSetClassifier().fit(X, Y).predict(X[:, :3]), "3 features, but .* 16"),
        (lambda: OpenSetClassifier().fit(X, Y).predict(PIXELS), "takes embeddings"),
        (lambda: OpenSetClassifier().fit(X, Y).predict(PIXELS[0]), r"shape \(16, 16, 3\) of one image"),
        (lambda: OpenSetClassifier().fit(X[:300:100], Y[:300:100]).predict(X), "has no threshold"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(OsalError, match=message):
        call()
