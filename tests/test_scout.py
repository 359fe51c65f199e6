from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_task, make_view, problem, reveal
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import osal
from osal import OsalError, registry
from osal.conventions import SKIPPED, UNLABELLED, generator
from osal.learners.geometry import PoolGeometry
from osal.learners.kernel import kernel_probabilities
from osal.learners.membership import memberships
from osal.learners.softmax import fit_softmax
from osal.strategies.batches import priority_sample
from osal.strategies.border import border_weights, doubts
from osal.strategies.scout import Scout

INPUTS, TRUTH = problem(per_class=150)
SCOUT = registry.create("strategy", "scout")


def test_soft_targets_are_scikit_learn_s_weighted_copies():
    rng = np.random.default_rng(0)
    features, targets = rng.normal(size=(40, 5)), rng.random((40, 3))
    reference = LogisticRegression(C=1 / (2 * 0.2), fit_intercept=False, tol=1e-10)
    reference.fit(np.repeat(features, 3, axis=0), np.tile(np.arange(3), 40), targets.ravel())
    fitted = fit_softmax(torch.tensor(features), torch.tensor(targets), 0.2, 200)
    np.testing.assert_allclose(fitted, reference.coef_, atol=1e-3)


def test_a_priority_sample_keeps_the_expected_weight_of_each_row():
    rng, weights, totals = np.random.default_rng(0), np.array([0.2, 0.5, 1, 1, 2, 30]), np.zeros(6)
    for _ in range(5000):
        rows, adjusted = priority_sample(weights, 4, rng)
        totals[rows] += adjusted
    np.testing.assert_allclose(totals / 5000, weights, rtol=0.1)


def test_the_geometry_discounts_what_varies_within_a_class():
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=1500)
    features = np.c_[np.eye(6)[labels] + rng.normal(0, 0.2, (1500, 6)), rng.normal(0, 0.7, (1500, 14))].astype("f4")
    points = PoolGeometry(torch.tensor(features), generator(0)).points.numpy()
    before, after = (KNeighborsClassifier(1).fit(x[:30], labels[:30]).score(x, labels) for x in (features, points))
    assert after > before + 0.05


def test_memberships_respect_the_answers_and_find_the_knowns():
    task = make_task(INPUTS, reveal(TRUTH, 2, 3))
    chances = memberships(task, task.geometry).numpy()
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-5)
    assert (chances[task.known, TRUTH[task.known]] == 1).all()
    assert not chances[task.unknown, :3].any()
    assert roc_auc_score(TRUTH >= 0, chances[:, :3].sum(1)) > 0.97


def test_the_kernel_model_is_scikit_learn_s_kernel_ridge():
    task = make_task(INPUTS, reveal(TRUTH, 4, 10))
    joined = np.c_[task.geometry.unit.numpy(), task.geometry.points] / np.sqrt(2)
    one_hot = task.labels[task.answered, None] == np.arange(3)
    # On unit vectors, exp(3 (cos - 1)) is the Gaussian kernel with gamma = 1.5.
    reference = KernelRidge(alpha=0.15, kernel="rbf", gamma=1.5).fit(joined[task.answered], one_hot.astype(float))
    fitted = kernel_probabilities(task, task.geometry, task.unlabelled)
    np.testing.assert_allclose(fitted, reference.predict(joined[task.unlabelled]).clip(0, 1), atol=1e-4)


def test_scout_doubts_the_border_with_the_unknown_and_that_between_classes():
    sure_known, sure_unknown, known_or_not, this_or_that = doubts(
        torch.tensor([[1.0, 0.0], [0.0, 0.0], [0.5, 0.0], [0.5, 0.5]]), 2
    ).tolist()
    assert (sure_known, sure_unknown) == pytest.approx((0, 0), abs=1e-9)
    assert (known_or_not, this_or_that) == pytest.approx((0.25, 1.25))


def test_a_shortlist_has_the_weight_of_the_pool_that_it_stands_for(monkeypatch):
    view = make_view(INPUTS, reveal(TRUTH, 3, 20), 10)
    whole = border_weights(view, view.task.geometry, 2, balance=False).sum()
    monkeypatch.setattr("osal.strategies.border.SHORTLIST", 200)
    drawn = [border_weights(view, view.task.geometry, 2, balance=False) for _ in range(10)]
    assert {np.count_nonzero(weights) for weights in drawn} == {200}
    assert np.mean([weights.sum() for weights in drawn]) == pytest.approx(whole, rel=0.15)


@pytest.mark.parametrize(("learner", "border"), [("plain", False), ("selftrain", True)])
def test_scout_asks_at_the_border_where_the_learner_learns_it(learner, border):
    def picks(scout):
        view = make_view(INPUTS, reveal(TRUTH, 3, 20), 10)
        return scout.propose(replace(view, model=registry.create("learner", learner).fit(view.task))).tolist()

    assert picks(Scout()) == picks(Scout(border=border)) != picks(Scout(border=not border))


def test_scout_buys_mostly_knowns_of_every_class():
    picked = TRUTH[SCOUT.propose(make_view(INPUTS, reveal(TRUTH, 3, 20), 30))]
    assert (picked >= 0).mean() > 0.65
    assert set(picked) >= {0, 1, 2}


def test_from_no_labels_a_few_picks_meet_every_class():
    assert set(TRUTH[SCOUT.propose(make_view(INPUTS, reveal(TRUTH, 0), 6))]) == {-1, 0, 1, 2}


def test_a_class_without_a_label_is_looked_for():
    labels = np.where(TRUTH == 2, UNLABELLED, reveal(TRUTH, 5, 20))
    assert 2 in TRUTH[SCOUT.propose(make_view(INPUTS, labels, 5))]


def test_images_that_were_asked_about_count_as_covered():
    labels = reveal(TRUTH, 0)
    labels[np.flatnonzero(TRUTH != 1)[::4]] = SKIPPED
    assert TRUTH[SCOUT.propose(make_view(INPUTS, labels, 1))] == [1]


def test_selftrain_gains_accuracy_and_rejection_from_the_pool(embeddings, tmp_path):
    options = {"data": embeddings, "known": 3, "initial": 1, "strategy": "random", "rounds": 1, "budget": 6}
    plain, taught = (
        osal.run(out=tmp_path / name, learner=name, **options).rounds[-1] for name in ("plain", "selftrain")
    )
    assert taught["accuracy"] > plain["accuracy"]
    assert taught["auroc"] > plain["auroc"] + 0.02
    assert taught["admitted_right"] > 0.8 * taught["admitted"] > 100


def rare_class_accuracy(learner, seed):
    """Class 2 has 6 images, and looks like class 0, which has 400."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(6, 24))
    centres[2] = 0.7 * centres[2] + 0.5 * centres[0]
    truth = np.repeat(np.arange(6), [400, 400, 6, 200, 200, 200])
    inputs = torch.tensor(centres[truth] + rng.normal(0, 1.2, (len(truth), 24))).float()
    rare = torch.tensor(centres[2] + rng.normal(0, 1.2, (500, 24))).float()
    task = make_task(inputs, reveal(np.where(truth < 3, truth, -1), 3, 10))
    model = registry.create("learner", learner).fit(task)
    return (model.outputs(rare).logits.argmax(1) == 2).float().mean()


def test_selftrain_does_not_let_a_common_class_swallow_a_rare_one():
    changes = [rare_class_accuracy("selftrain", seed) - rare_class_accuracy("plain", seed) for seed in range(3)]
    assert np.mean(changes) > -0.01


@pytest.mark.parametrize(
    ("options", "learner"), [({}, "selftrain"), ({"neck": 8}, "plain"), ({"learner": "plain"}, "plain")]
)
def test_a_run_on_frozen_features_teaches_itself_by_default(embeddings, tmp_path, options, learner):
    result = osal.run(data=embeddings, rounds=0, out=tmp_path / "run", **options)
    assert result.settings.learner.name == learner


def test_selftrain_refuses_a_trainable_encoder(photos, tmp_path):
    with pytest.raises(OsalError, match="selftrain needs a frozen encoder"):
        osal.train(out=tmp_path, data=photos, encoder="convnet", learner="selftrain")


def test_a_large_batch_in_parts_is_the_batch_made_at_once(monkeypatch):
    inputs, truth = problem()
    whole = Scout().propose(make_view(inputs, reveal(truth, 3, 5), 25))
    monkeypatch.setattr("osal.strategies.herding.AT_ONCE", 10)
    assert Scout().propose(make_view(inputs, reveal(truth, 3, 5), 25)).tolist() == whole.tolist()
