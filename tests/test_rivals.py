"""The rivals' mathematics, against naive versions and other libraries."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import make_task, make_view, problem, reveal
from scipy.spatial.distance import cdist
from scipy.stats import chisquare, entropy, spearmanr
from skactiveml.classifier import SklearnClassifier
from skactiveml.pool import CoreSet, MaxHerding, ProbCover, UncertaintySampling
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.linear_model import LogisticRegression
from torch.distributions import Dirichlet, kl_divergence

from osal import registry
from osal.conventions import UNKNOWN, UNLABELLED, generator
from osal.learners.e2oal import evidential_loss, match, proxy_labels
from osal.strategies import coreset
from osal.strategies.badge import seed_plus_plus
from osal.strategies.e2oal import informativeness
from osal.strategies.eaoa import epistemic_energy
from osal.strategies.eoal import tuplet_loss
from osal.strategies.herding import herd
from osal.strategies.probcover import pure_radius
from osal.strategies.scores import upper_posterior
from osal.utils import neighbors

INPUTS, TRUTH = problem()
LABELS = reveal(TRUTH, 4, 8)


def picks(name, view):
    return registry.create("strategy", name).propose(view).tolist()


@pytest.mark.parametrize(("name", "theirs"), [("coreset", CoreSet()), ("maxherding", MaxHerding())])
def test_covering_strategies_agree_with_scikit_activeml(name, theirs, monkeypatch):
    monkeypatch.setattr(coreset, "FRONT", 16)
    view = make_view(INPUTS, LABELS, 25)
    answered = np.where(LABELS == UNLABELLED, np.nan, 0)
    if name == "maxherding":  # ours covers the candidates, theirs all images; answered ones are covered in full
        theirs.set_params(metric_dict={"gamma": 1.0})
    assert picks(name, view) == theirs.query(view.features.astype(float), answered, batch_size=25).tolist()


@pytest.mark.parametrize("kept_whole", [0, 10_000])
def test_lazy_herding_is_the_naive_greedy(kept_whole, monkeypatch):
    monkeypatch.setattr("osal.strategies.herding.KEPT_WHOLE", kept_whole)
    rng = generator(0)
    points = neighbors.unit(rng.normal(size=(300, 5)))
    weights = rng.random(300)
    cover = rng.random(300) / 2
    kernel = np.exp(-cdist(points, points, "sqeuclidean") / 0.49)
    expected = []
    covered = cover
    for _ in range(30):
        expected.append(((kernel - covered).clip(0) @ weights).argmax())
        covered = np.maximum(covered, kernel[expected[-1]])
    assert herd(points, weights, cover, 0.7, 30) == expected


@pytest.mark.parametrize("radius", [0.05, 0.8, 1.1, 1.9])
def test_each_probcover_pick_is_a_best_one_for_scikit_activeml(radius, monkeypatch):
    monkeypatch.setattr("osal.strategies.probcover.BLOCK", 50)
    view = make_view(INPUTS, LABELS, 15)
    answered = np.where(LABELS == UNLABELLED, np.nan, 0)
    theirs = ProbCover(deltas=[radius], alpha=0.5)
    theirs.distances_ = cdist(view.features, view.features)
    theirs.delta_max_ = radius
    for pick in picks(f"probcover:radius={radius}", view):
        _, gains = theirs.query(view.features, answered, return_utilities=True)
        assert gains[0, pick] == np.nanmax(gains)
        answered[pick] = 0


@pytest.mark.parametrize("purity", [0.5, 0.8, 0.94])
def test_probcover_s_radius_agrees_with_scikit_activeml(purity):
    class ByTruth(ClusterMixin, BaseEstimator):
        def __init__(self, n_clusters):
            self.n_clusters = n_clusters

        def fit_predict(self, X):
            return TRUTH

    points = neighbors.unit(INPUTS)
    theirs = ProbCover(deltas=np.arange(0.3, 1.5, 0.002), alpha=purity, cluster_algo=ByTruth)
    theirs.query(points, np.full(len(points), np.nan))
    assert 0 <= pure_radius(points, TRUTH, purity) - theirs.delta_max_ < 0.002


def test_openmargin_agrees_with_scikit_activeml():
    view = make_view(INPUTS, LABELS, 15)
    answers = np.where(LABELS == UNLABELLED, np.nan, LABELS % 4)
    classifier = SklearnClassifier(LogisticRegression(C=2, class_weight="balanced"), classes=range(4))
    expected = UncertaintySampling("margin_sampling").query(view.features, answers, classifier, batch_size=15)
    assert picks("openmargin:penalty=0.25", view) == expected.tolist()


def view_with_a_tight_class():
    inputs = INPUTS.copy()
    centre = inputs[TRUTH == 0].mean(0)
    inputs[TRUTH == 0] = centre + 0.2 * (inputs[TRUTH == 0] - centre)
    return make_view(inputs, reveal(TRUTH, 10, 30), 30, min_steps=80)


def test_pal_paper_buys_images_of_every_class():
    answers = TRUTH[picks("pal-paper", view_with_a_tight_class())]
    assert min((answers == label).sum() for label in range(3)) >= 5


def test_mqnet_shares_its_batch_among_the_predicted_classes():
    view = view_with_a_tight_class()
    assert np.bincount(view.probabilities[picks("mqnet", view)].argmax(1)).tolist() == [10, 10, 10]


def test_badge_draws_as_k_means_plus_plus_on_the_built_gradients():
    rng = generator(0)
    errors = rng.normal(size=(5, 3))
    features = rng.normal(size=(5, 4))
    gradients = np.einsum("ik,id->ikd", errors, features).reshape(5, -1)
    squared = cdist(gradients, gradients, "sqeuclidean")
    first = np.linalg.norm(gradients, axis=1).argmax()
    expected = {}
    for second in np.flatnonzero(squared[first]):
        after = np.minimum(squared[first], squared[second])
        for third in np.flatnonzero(after):
            expected[first, second, third] = squared[first, second] / squared[first].sum() * after[third] / after.sum()
    counts = Counter(tuple(seed_plus_plus(errors, features, 3, rng)[:3]) for _ in range(1000))
    assert counts.keys() <= expected.keys()
    assert chisquare([counts[each] for each in expected], 1000 * np.array(list(expected.values()))).pvalue > 0.01


def test_typiclust_takes_the_densest_point_of_the_largest_cluster_without_answers():
    rng = generator(0)
    group = np.repeat([0, 1, 2], [40, 30, 20])
    inputs = (np.eye(3)[group] + rng.normal(0, 0.02, (90, 3))).astype("f4")
    labels = np.full(90, UNLABELLED)
    labels[:2] = 0, UNKNOWN
    view = make_view(inputs, labels, 1)
    members = np.flatnonzero(group == 1)
    squared = np.sort(cdist(view.features[members], view.features[members], "sqeuclidean"))
    assert picks("typiclust", view) == [members[squared[:, 1:16].mean(1).argmin()]]


def test_dropquery_asks_about_images_near_a_boundary():
    view = make_view(INPUTS, LABELS, 5)
    changes = registry.create("strategy", "dropquery:passes=30").changes(view)
    assert np.corrcoef(changes, view.probabilities.max(1))[0, 1] < -0.7
    same_view = make_view(INPUTS, LABELS, 5)
    strategy = registry.create("strategy", "dropquery:dropout=0.1")
    assert strategy.changes(same_view)[strategy.propose(make_view(INPUTS, LABELS, 5))].all()


def test_neat_by_loops():
    view = make_view(INPUTS, LABELS, 10)
    answered = view.task.answered
    scores = {}
    for row in view.candidates:
        near = LABELS[answered[np.argsort(-view.features[answered] @ view.features[row])[:10]]]
        counts = np.array([(near == label).sum() for label in range(3)])
        scores[row] = counts.sum(), -view.probabilities[row] @ np.log(np.exp(counts) / np.exp(counts).sum())
    shortlist = sorted(scores, key=lambda row: -scores[row][0])[:20]
    assert picks("neat", view) == sorted(shortlist, key=lambda row: -scores[row][1])[:10]


def test_the_mixture_s_posterior_splits_two_modes_and_never_turns_back():
    rng = generator(0)
    values = np.sort(np.r_[rng.normal(0, 1, 500), rng.normal(4, 0.1, 500), 9, -9])
    posterior = upper_posterior(values, 2, rng)
    assert (np.diff(posterior) >= 0).all()
    assert posterior[values < 2].max() < 0.01 < 0.9 < posterior[values > 3.9].min()


def test_eaoa_s_energy_votes_and_steering():
    assert epistemic_energy(np.log([[1.0, 2, 4]]), 2) == pytest.approx(np.log(5) - np.log(3))
    assert epistemic_energy(np.array([[0.0, 0, 1000]]), 2) == pytest.approx(1000 - np.log(2))
    strategy = registry.create("strategy", "eaoa:neighbours=7")
    view = make_view(INPUTS, LABELS, 18)
    expected = np.zeros((len(view.candidates), 4))
    for row in view.task.answered:
        near = np.argsort(-view.features[view.candidates] @ view.features[row])[:7]
        expected[near, LABELS[row]] += 1 if LABELS[row] >= 0 else 4 / 8
    np.testing.assert_allclose(strategy.votes(view.features, view), expected)
    assert strategy.steer(view) == pytest.approx(3)
    assert strategy.steer(replace(view, last_batch=view.task.known)) == pytest.approx(3.6)
    assert strategy.steer(replace(view, last_batch=view.task.unknown)) == pytest.approx(3)


def test_eoal_s_tuplet_loss():
    expected = np.log(1 + np.exp(2 - 1) + np.exp(2 - 5)) + 0.1 * 2
    assert tuplet_loss(torch.tensor([[1.0, 2, 5]]), torch.tensor([1])).item() == pytest.approx(expected)


@pytest.mark.parametrize(("count", "expected"), [(3, [0, 0, 0, 1, 1, 2, 2]), (2, [0, 0, 0, 0, 0, 1, 1])])
def test_finch_links_first_neighbours_then_the_closest_pair(count, expected):
    angles = np.array([0, 0.1, 0.25, 1, 1.1, 3, 3.1])
    assert neighbors.finch(np.c_[np.cos(angles), np.sin(angles)], count, generator(0)).tolist() == expected


def test_e2oal_s_loss_against_torch_s_dirichlet():
    outputs = torch.tensor(generator(0).normal(size=(4, 5)))
    labels = torch.tensor([0, 3, 3, 4])
    alpha = outputs.exp() + 1
    wrong = torch.where(torch.eye(5)[labels] > 0, 1.0, alpha)
    divergence = kl_divergence(Dirichlet(wrong), Dirichlet(torch.ones_like(wrong)))
    expected = -Dirichlet(alpha).mean[range(4), labels].log() + 0.4 * divergence / 5
    torch.testing.assert_close(evidential_loss(outputs, labels, 0.4), expected)


def test_e2oal_s_informativeness():
    def divergence(p, q):
        return entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2

    p = np.array([0.2, 0.7, 0.1])
    expected = divergence(p, np.full(3, 1 / 3)) * divergence(p, np.eye(3)[1])
    np.testing.assert_allclose(informativeness(np.array([p, [1, 0, 0], [1 / 3] * 3])), [expected, 0, 0], atol=1e-12)


def test_e2oal_s_proxies_are_the_hidden_kinds_of_unknown():
    score, class_of = match(np.array([0, 0, 1, 1, 1, 2]), np.array([1, 1, 0, 0, 2, 2]), 3, 2)
    assert class_of.tolist() == [1, 0, UNKNOWN]
    assert score == pytest.approx(np.log([4 / 5, 1, 2 / 3]).mean())
    inputs, truth = problem(noise=0.1)
    task = make_task(inputs, reveal(truth, 10, 40))
    labels = proxy_labels(task)
    assert (labels[task.known] == truth[task.known]).all()
    assert labels[task.unknown].min() == 3
    assert all(inputs[labels == proxy].std(0).max() < 0.3 for proxy in np.unique(labels[task.unknown]))


def test_mqnet_s_scorer_learns_what_mattered_and_stays_monotone():
    rng = generator(0)
    inputs = np.exp(rng.normal(size=(300, 2)))
    scorer = registry.create("strategy", "mqnet").fit(np.c_[inputs, inputs[:, 1]], rng)
    scores = scorer(torch.tensor(inputs))
    assert spearmanr(scores, inputs[:, 1]).statistic > 0.95
    assert all((scorer(torch.tensor(inputs + step)) >= scores).all() for step in np.eye(2))


def test_bual_s_negative_model_keeps_the_labels_and_is_unsure_of_its_pool_images():
    task = make_task(INPUTS, reveal(TRUTH, 20, 0), min_steps=100)
    denied = registry.create("strategy", "bual").learn_negatively(task, np.flatnonzero(TRUTH < 0))
    assert (denied[task.known].argmax(1) == TRUTH[task.known]).mean() > 0.95
    assert denied[task.known].max(1).mean() > denied[TRUTH < 0].max(1).mean()


@pytest.mark.parametrize("name", ["lfosa", "eoal", "bual", "eaoa", "e2oal:precision=0.99", "neat"])
def test_open_set_strategies_buy_knowns(name):
    inputs, truth = problem(noise=0.4)
    assert (truth[picks(name, make_view(inputs, reveal(truth, 10, 40), 30, min_steps=100))] >= 0).mean() > 0.7
