import json

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import auc, precision_recall_curve, roc_auc_score

from osal import OsalError
from osal.evaluation.metrics import detection_errors, scood_metrics, squared_mmd

# Scores with the metrics that SC-OOD's own evaluator gives for them.
GOLDEN = json.loads((ROOT / "tests/data/scood_metrics.json").read_text())
tied_scores = st.lists(st.integers(-5, 5), min_size=1, max_size=40).map(lambda values: np.array(values, float))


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
