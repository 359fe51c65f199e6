import numpy as np
import pytest
from conftest import blobs
from helpers import problem, reveal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from osal.config import ModelSettings
from osal.conventions import generator
from osal.core.calibration import SLOPE_PENALTY, Calibration, fit_logistic
from osal.core.fitting import Fit
from osal.core.pool import Pool
from osal.core.recipe import recipe_for
from osal.data.memory import as_samples
from osal.evaluation.reliability import calibration_error, fit_temperature, top_probability
from osal.learners.plain import Plain


@pytest.mark.parametrize("count", [19, 39, 299])
def test_threshold_keeps_the_promised_share_of_new_knowns(count):
    rng = np.random.default_rng(0)
    kept = [1 - Calibration(rng.random(count).tolist(), 1).threshold_keeping(0.95).value for _ in range(2000)]
    assert np.mean(kept) == pytest.approx(0.95, abs=0.003)


def test_threshold_with_few_or_no_scores():
    assert Calibration([3.0, 1.0, 2.0], 1).threshold_keeping(0.95).value == 1
    assert Calibration([], 1).threshold_keeping(0.95).value is None


def test_temperature_undoes_a_known_scaling():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    labels = rng.multinomial(1, softmax(logits, axis=1)).argmax(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


def test_a_few_right_answers_do_not_make_the_model_certain():
    logits, labels = np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    assert top_probability(logits, fit_temperature(logits, labels)) == pytest.approx(0.95, abs=1e-3)


def test_calibration_error_by_hand():
    confidence, is_right = np.array([0.5, 0.5, 0.9, 0.9]), np.array([True, False, True, False])
    assert calibration_error(confidence, is_right) == pytest.approx(0.5 * 0 + 0.5 * 0.4)


def test_platt_s_line_is_scikit_learn_s_logistic_regression():
    rng = generator(0)
    values = 5 + rng.normal(size=300)
    targets = rng.random(300) < softmax(np.c_[2 * values - 11, np.zeros(300)], axis=1)[:, 0]
    weights = rng.random(300)
    reference = LogisticRegression(C=1 / (2 * SLOPE_PENALTY), tol=1e-10).fit(values[:, None], targets, weights)
    assert fit_logistic(values, targets, weights) == pytest.approx((*reference.coef_[0], *reference.intercept_), 1e-3)


def fit_on(inputs, labels, querying=True, **settings):
    samples = as_samples(inputs)
    _, recipe = recipe_for(samples, ModelSettings, settings)
    return Fit(recipe, Pool.of(samples, recipe), ["a", "b", "c"], labels, querying=querying)


def test_no_model_is_calibrated_on_what_it_was_trained_on():
    inputs, truth = problem()
    labels = reveal(truth, known=7, unknown=6)
    labels[np.flatnonzero(labels == 2)[1:]] = -2
    tasks = []

    class Spy(Plain):
        def train(self, model, task):
            tasks.append(task)
            super().train(model, task)

    held_out = fit_on(inputs, labels, learner=Spy).held_out
    answered = np.flatnonzero(labels >= -1)
    folds = [np.setdiff1d(answered, task.answered) for task in tasks]
    assert np.concatenate(folds).tolist() == held_out.positions.tolist()
    assert not any(np.isin(fold, task.unlabelled).any() for fold, task in zip(folds, tasks, strict=True))
    assert sorted(held_out.positions) == np.flatnonzero(np.isin(labels, [-1, 0, 1])).tolist()


def test_labels_are_held_out_only_where_they_are_plenty_and_free():
    labels = np.arange(4000) % 2
    counts = [
        size - len(fit_on(np.zeros((size, 2)), labels[:size], querying).training_positions)
        for size, querying in ((4000, False), (4000, True), (2000, False))
    ]
    assert counts == [400, 0, 0]


def test_answers_that_favour_knowns_do_not_make_them_seem_common():
    inputs, clusters = blobs(500, 1, 1.5)
    truth = np.where(clusters < 3, clusters, -1)
    labels = reveal(truth, known=40, unknown=30)
    fit = fit_on(inputs, labels, threshold="accept")
    known = 1 - fit.predictor.probabilities(*fit.pool_outputs)[:, -1]
    assert known.mean() == pytest.approx((truth >= 0).mean(), abs=0.08)
