import numpy as np
import pytest
from helpers import make_task, problem, reveal
from scipy.special import softmax

from osal.conventions import generator
from osal.evaluation.calibration import Calibration, calibration_error, fit_temperature
from osal.simulation import holdout


@pytest.mark.parametrize("count", [19, 39, 299])
def test_threshold_keeps_the_promised_share_of_new_knowns(count):
    rng = np.random.default_rng(0)
    kept = [1 - Calibration(rng.random(count).tolist(), 1).threshold(0.95) for _ in range(2000)]
    assert np.mean(kept) == pytest.approx(0.95, abs=0.003)


def test_threshold_with_few_or_no_scores():
    assert Calibration([3.0, 1.0, 2.0], 1).threshold(0.95) == 1
    assert Calibration([], 1).threshold(0.95) is None


def test_temperature_undoes_a_known_scaling():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 4))
    labels = rng.multinomial(1, softmax(logits, axis=1)).argmax(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


def test_a_few_right_answers_do_not_make_the_model_certain():
    logits, labels = np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    assert Calibration([], fit_temperature(logits, labels)).confidence(logits) == pytest.approx(0.95, abs=1e-3)


def test_calibration_error_by_hand():
    confidence, is_right = np.array([0.5, 0.5, 0.9, 0.9]), np.array([True, False, True, False])
    assert calibration_error(confidence, is_right) == pytest.approx(0.5 * 0 + 0.5 * 0.4)


def test_twins_are_never_trained_on_what_they_are_asked():
    inputs, truth = problem()
    labels = reveal(truth, known=7)
    labels[np.flatnonzero(labels == 2)[1:]] = -2

    class Spy:
        def fit(self, task):
            return task

    task = make_task(inputs, labels)
    trials = list(holdout.cross_validation(Spy(), task, task.known))
    for twin_task, rows in trials:
        assert sorted([*twin_task.known, *rows]) == task.known.tolist()
        assert not np.isin(rows, twin_task.unlabelled).any()
    assert sorted(np.concatenate([rows for _, rows in trials])) == np.flatnonzero(np.isin(labels, [0, 1])).tolist()


def test_labels_are_held_out_only_where_they_are_plenty_and_free():
    labels = np.arange(4000) % 2
    counts = [
        len(holdout.held_out(make_task(np.zeros((size, 2)), labels[:size], querying=querying), 0.1, generator(0)))
        for size, querying in ((4000, False), (4000, True), (2000, False))
    ]
    assert counts == [400, 0, 0]
