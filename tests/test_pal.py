from dataclasses import replace

import higher
import numpy as np
import pytest
import torch
from helpers import make_task, make_view, problem, reveal
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from torch import nn

from osal import registry
from osal.conventions import UNKNOWN, UNLABELLED, generator
from osal.models.heads import OneVsAll
from osal.models.model import Model, UnitSphere, initialise
from osal.strategies.cluster_filter import ClusterFilter
from osal.strategies.pal_detector import PalDetector, Problem, Top, weight_net

RATE = 0.3


@pytest.fixture
def step():
    """A detector, a weight net and one batch, in double precision."""
    model = Model(UnitSphere(6), neck=8, n_classes=3)
    model.heads["ova"] = OneVsAll(8, 3)
    top = Top(model)
    net = weight_net(3, 5)
    rng = generator(0)
    initialise(nn.ModuleList([top, net]), rng)
    batch = Problem(torch.tensor(rng.normal(size=(12, 6))), torch.tensor([0, 1, 2, 1]), 0.7)
    return top.double(), net.double(), batch


def meta_gradient(top, net, batch):
    return torch.autograd.grad(batch.look_ahead(top, net, RATE), list(net.parameters()))


def test_meta_gradient_agrees_with_higher(step):
    top, net, batch = step
    with higher.innerloop_ctx(top, torch.optim.SGD(top.parameters(), RATE)) as (ahead, optimizer):
        optimizer.step(batch.inner(ahead, net))
        expected = torch.autograd.grad(batch.outer(ahead), list(net.parameters()))
    for ours, theirs in zip(meta_gradient(top, net, batch), expected, strict=True):
        assert theirs.abs().max() > 1e-8
        torch.testing.assert_close(ours, theirs, rtol=1e-6, atol=1e-14)


def test_meta_gradient_agrees_with_finite_differences(step):
    top, net, batch = step
    for parameter, gradient in zip(net.parameters(), meta_gradient(top, net, batch), strict=True):
        for index in range(parameter.numel()):
            losses = []
            for change in (1e-4, -2e-4):
                parameter.data.view(-1)[index] += change
                losses.append(batch.look_ahead(top, net, RATE).item())
            parameter.data.view(-1)[index] += 1e-4
            assert gradient.view(-1)[index] == pytest.approx((losses[0] - losses[1]) / 2e-4, rel=1e-3, abs=1e-10)


def test_weights_learn_to_favour_the_images_whose_sharpening_helps():
    """Two pool images lean to opposite classes. Both resemble the labelled image, which is of class 0."""
    model = Model(UnitSphere(2), neck=0, n_classes=2)
    model.heads["ova"] = OneVsAll(2, 2)
    top = Top(model)
    net = weight_net(2, 16)
    initialise(nn.ModuleList([top, net]), generator(0))
    top.ova.weight.data = torch.tensor([[0.0, 0], [0, 0], [0, 1], [0, -1]])
    batch = Problem(torch.tensor([[1.0, 0], [1, 1], [1, -1]]), torch.tensor([0]), 1.0)
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    before = batch.look_ahead(top, net, 1).item()
    for _ in range(60):
        optimizer.zero_grad()
        batch.look_ahead(top, net, 1).backward()
        optimizer.step()
    helpful, harmful = net(top(batch.encoded[1:])[1]).tolist()
    assert helpful > 0.9 > 0.1 > harmful
    assert batch.look_ahead(top, net, 1).item() < before


def test_training_the_detector_moves_the_weights():
    inputs, truth = problem()

    def weights(**options):
        task = make_task(inputs, reveal(truth, 5, 10), min_steps=80)
        return PalDetector(**options).fit(task).read(task.inputs).weights

    assert np.abs(weights() - weights(meta_lr=1e-12)).mean() > 0.02
    assert set(weights(meta=False)) == {0.5}


def test_one_vs_all_formulas_against_two_way_softmaxes():
    logits = torch.tensor(generator(0).normal(0, 3, (5, 8)))
    labels = torch.tensor([0, 3, 1, 1, 2])
    r = logits.view(5, 2, 4).softmax(1)[:, 1].numpy()
    expected = [-np.log(r[i, y]) - np.log(1 - np.delete(r[i], y).max()) for i, y in enumerate(labels)]
    np.testing.assert_allclose(OneVsAll.loss(logits, labels), expected)
    np.testing.assert_allclose(OneVsAll.entropies(logits), -r * np.log(r) - (1 - r) * np.log(1 - r))


@pytest.mark.parametrize(("unknown", "heads"), [(0, 3), (4, 4)])
def test_the_detector_gains_a_head_with_the_first_unknown(unknown, heads):
    inputs, truth = problem()
    task = make_task(inputs, reveal(truth, 3, unknown))
    model = PalDetector().fit(task).model
    assert model.heads["ova"](model.features(task.inputs)).shape == (len(inputs), 2 * heads)


@pytest.mark.parametrize("name", ["pal", "pal-paper"])
@pytest.mark.parametrize(("share", "unknowns"), [(0, 0), (0.25, 10), (1, 40)])
def test_a_batch_holds_both_kinds_of_query(name, share, unknowns):
    inputs, truth = problem(noise=0.2)
    view = make_view(inputs, reveal(truth, 10, 30), 40, min_steps=80)
    batch = registry.create("strategy", f"{name}:unknown_share={share}").propose(view)
    assert (truth[batch] == UNKNOWN).sum() == pytest.approx(unknowns, abs=2)


def test_pal_spreads_its_batch_over_the_classes():
    inputs, truth = problem(noise=0.4)
    batch = registry.create("strategy", "pal").propose(make_view(inputs, reveal(truth, 10, 30), 30, min_steps=80))
    assert min((truth[batch] == label).sum() for label in range(3)) >= 5


def test_under_selftrain_pal_asks_more_on_the_unknown_side():
    inputs, truth = problem(noise=0.4)
    view = make_view(inputs, reveal(truth, 10, 30), 30, min_steps=80)
    taught = replace(view, model=registry.create("learner", "selftrain").fit(view.task))
    usual, at_border = (truth[registry.create("strategy", "pal").propose(each)] for each in (view, taught))
    assert set(at_border) == {UNKNOWN, 0, 1, 2}
    assert (at_border == UNKNOWN).sum() > (usual == UNKNOWN).sum()


def test_pal_paper_scores_as_its_authors_do():
    inputs, truth = problem()
    strategy = registry.create("strategy", "pal-paper:score=code:by_class=false")
    labels = reveal(truth, 3, 0)
    view = make_view(inputs, labels, 10)
    same_view = make_view(inputs, labels, 10)
    detector = strategy.fit(same_view.task)
    outputs = detector.read(same_view.task.inputs)
    ova_logits = detector.model.read(same_view.task.inputs, detector.model.heads["ova"])
    q = ova_logits.view(-1, 2, 3).softmax(1)[:, 0].amax(1).numpy()
    ranked = sorted(view.candidates, key=lambda row: outputs.weights[row] + 0.6 * 2.5 * (1 + q[row] * np.log(q[row])))
    assert set(strategy.propose(view)) == {*ranked[:8], *ranked[-2:]}


def test_pal_paper_s_id_score_rises_with_knownness_and_is_the_published_one_where_that_rises():
    inputs, truth = problem()
    strategy = registry.create("strategy", "pal-paper")
    task = make_task(inputs, reveal(truth, 10, 30), min_steps=80)
    detector = strategy.fit(task)
    scores = strategy.id_scores(detector.read(task.inputs))
    ova_logits = detector.model.read(task.inputs, detector.model.heads["ova"]).double()
    q = ova_logits.view(-1, 2, 4).softmax(1)[:, 1, :3].amax(1).numpy()
    rises = q > 1 / np.e
    assert 0.1 < rises.mean() < 0.9
    np.testing.assert_allclose(scores[rises], 2.5 * (1 + q * np.log(q))[rises], rtol=1e-5)
    assert spearmanr(scores, q).statistic > 0.9999
    assert roc_auc_score(truth >= 0, scores) > 0.9


def test_pure_clusters_follow_the_answers_inside():
    """Four tight clusters: answered known, answered unknown, answered both ways, and not answered."""
    group = np.repeat(np.arange(4), 50)
    inputs = np.eye(4, dtype="f4")[group]
    labels = np.full(200, UNLABELLED)
    labels[[0, 1, 2, 100, 101]] = 0
    labels[[50, 51, 52, 102, 103]] = UNKNOWN
    pure_clusters = ClusterFilter(clusters=30).pure_clusters(make_view(inputs, labels, 5))
    assert pure_clusters.known.tolist() == (group == 0).tolist()
    assert pure_clusters.unknown.tolist() == (group == 1).tolist()


def test_any_strategy_can_stand_behind_the_filter():
    inputs, truth = problem(noise=0.2)
    picks = {
        name: registry.create("strategy", name).propose(make_view(inputs, reveal(truth, 5, 120), 40))
        for name in ("margin", "margin:filter=true")
    }
    assert (truth[picks["margin"]] >= 0).mean() < 0.3
    assert (truth[picks["margin:filter=true"]] >= 0).mean() > 0.8
