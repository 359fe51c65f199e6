import json

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc, average_precision_score, f1_score, precision_recall_curve, roc_auc_score

from osal import OsalError
from osal.evaluation.metrics import detection_errors, macro_f1, open_map, oscr, scood_metrics, squared_mmd

# Scores with the metrics that SC-OOD's own evaluator gives for them.
GOLDEN = json.loads((ROOT / "tests/data/scood_metrics.json").read_text())
tied_scores = st.lists(st.integers(-5, 5), min_size=1, max_size=40).map(lambda values: np.array(values, float))

# A score, a label and a prediction for each image.
tied_images = st.lists(st.tuples(st.integers(-3, 3), st.integers(-1, 3), st.integers(0, 4)), min_size=1, max_size=40)


def measure(known, unknown):
    labels = np.r_[np.zeros(len(known), int), np.full(len(unknown), -1)]
    return scood_metrics(np.r_[known, unknown], labels, np.zeros(len(labels), int))


@pytest.mark.parametrize("case", GOLDEN, ids=lambda case: case["name"])
def test_agrees_with_the_scood_evaluator(case):
    metrics = scood_metrics(*(np.array(case[key]) for key in ("score", "label", "prediction")))
    assert metrics == pytest.approx(case["expected"], abs=1e-9)


def test_ties_count_against_the_detector():
    metrics = measure(np.ones(30), np.ones(10))
    assert (metrics["fpr95"], metrics["auroc"], metrics["ccr_1e-1"]) == (1, 0.5, 0)
    assert metrics["aupr_in"] == pytest.approx((1 + 30 / 40) / 2)


@given(tied_scores, tied_scores)
def test_areas_agree_with_scikit_learn(known, unknown):
    metrics, scores = measure(known, unknown), np.r_[known, unknown]
    is_known = np.arange(len(scores)) < len(known)
    assert metrics["auroc"] == pytest.approx(roc_auc_score(is_known, scores))
    for name, positive, sign in (("aupr_in", is_known, 1), ("aupr_out", ~is_known, -1)):
        precision, recall, _ = precision_recall_curve(positive, sign * scores)
        assert metrics[name] == pytest.approx(auc(recall, precision))


@given(tied_scores, tied_scores)
def test_least_detection_error_is_the_best_threshold(known, unknown):
    errors = [((known < threshold).mean() + (unknown >= threshold).mean()) / 2 for threshold in range(-5, 7)]
    assert detection_errors(known, unknown)["min_detection_error"] == pytest.approx(min(errors))


def test_detection_error_at_95_percent():
    assert detection_errors(np.arange(1.0, 21), np.array([0, 1.5, 2, 30]))["detection_error"] == 0.025 + 0.5 / 2


def test_only_accuracy_is_defined_without_unknowns():
    metrics = measure(np.arange(3.0), np.array([]))
    assert {name: value for name, value in metrics.items() if value is not None} == {"accuracy": 1}


def test_nan_scores_are_refused():
    with pytest.raises(OsalError, match="not numbers"):
        measure(np.array([np.nan]), np.ones(1))


def test_mmd_against_a_direct_sum():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(6, 3)), rng.normal(1, size=(4, 3))
    union = [*first, *second]
    width = np.median([((a - b) ** 2).sum() for i, a in enumerate(union) for b in union[:i]])

    def mean_kernel(left, right):
        return np.mean([np.exp(-((a - b) ** 2).sum() / width) for a in left for b in right if (a != b).any()])

    expected = mean_kernel(first, first) + mean_kernel(second, second) - 2 * mean_kernel(first, second)
    assert squared_mmd(first, second) == pytest.approx(expected)


@given(tied_images)
def test_open_map_agrees_with_scikit_learn_in_any_order(images):
    scores, labels, predictions = np.array(images).T
    precisions = []
    for label in set(labels) - {-1}:
        is_given = predictions == label
        is_right = labels[is_given] == label
        recall = is_right.sum() / (labels == label).sum()
        precisions.append(average_precision_score(is_right, scores[is_given]) * recall if recall else 0)
    expected = pytest.approx(np.mean(precisions)) if precisions else None
    assert open_map(scores, labels, predictions) == expected
    assert open_map(scores[::-1], labels[::-1], predictions[::-1]) == expected


@given(tied_images)
def test_oscr_is_the_share_of_pairs_that_a_rightly_classified_known_image_wins(images):
    wins = [
        (label == prediction) * (np.sign(score - other_score) + 1) / 2
        for score, label, prediction in images
        for other_score, other_label, _ in images
        if label >= 0 and other_label < 0
    ]
    assert oscr(*np.array(images).T) == (pytest.approx(np.mean(wins)) if wins else None)


@given(tied_images)
def test_macro_f1_agrees_with_scikit_learn(images):
    scores, labels, predictions = np.array(images).T
    decisions = np.where(scores >= 0, predictions, -1)
    assert macro_f1(labels, decisions) == pytest.approx(f1_score(labels, decisions, average="macro"))


@pytest.mark.parametrize("labels", [[0, -1, -1, -1], [-1, -1, -1, 0]])
def test_a_constant_score_earns_no_more_than_chance(labels):
    assert open_map([1, 1, 1, 1], labels, [0, 0, 0, 0]) == 0.25
    assert oscr([1, 1, 1, 1], labels, [0, 0, 0, 0]) == 0.5


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (([1, 2], [0], [0, 0]), "2 scores, 1 labels, 2 predictions"),
        (([1], ["otter"], [0]), "labels must hold one number for each image"),
        (([1], [0], [[0.2, 0.8]]), "predictions must hold one number for each image"),
        (([np.nan], [0], [0]), "not numbers"),
    ],
)
def test_open_map_names_what_is_wrong_with_its_arrays(arrays, message):
    with pytest.raises(OsalError, match=message):
        open_map(*arrays)
