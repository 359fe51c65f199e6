import numpy as np
import pytest
import torch
from conftest import QUICK
from helpers import make_task, problem, reveal
from pytorch_ood.loss import OutlierExposureLoss
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression

import osal
from osal import OsalError, registry
from osal.conventions import UNKNOWN, UNLABELLED, generator
from osal.learners.grouping import Groups
from osal.learners.oe import uniform_loss
from osal.learners.trainer import Trainer
from osal.learners.udg import Udg, group_weights
from osal.models.heads import Decomposed

INPUTS, TRUTH = problem(noise=0.5)
LEARNERS = [*registry.METHODS["learner"], "godin:head=i", "godin:head=e", "udg:filter=thresh", "udg:filter=sort"]


def cross_entropy(logits, label):
    return logsumexp(logits) - logits[label]


def test_plain_is_scikit_learn_s_balanced_softmax_regression():
    labels = reveal(TRUTH, 20, 10)
    labels[np.flatnonzero(labels == 0)[4:]] = UNLABELLED
    model, known = registry.create("learner", "plain").fit(make_task(INPUTS, labels)), labels >= 0
    centred = INPUTS - INPUTS.mean(0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    reference = LogisticRegression(C=1 / 0.3, fit_intercept=False, class_weight="balanced", tol=1e-8)
    expected = reference.fit(unit[known], labels[known]).predict_proba(unit)
    np.testing.assert_allclose(model(torch.tensor(INPUTS)).softmax(1), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("learner", "encoder"),
    [*((name, "frozen") for name in LEARNERS), *((name, "convnet") for name in LEARNERS if name != "selftrain")],
)
def test_every_learner_learns_and_reopens_with_either_kind_of_encoder(learner, encoder, photos, tiny_timm, tmp_path):
    encoding = (
        {"encoder": tiny_timm, "image_size": 32} if encoder == "frozen" else {"encoder": encoder, "image_size": 8}
    )
    if (learner, encoder) == ("e2oal", "convnet"):
        encoding["aux_encoder"] = tiny_timm
    result = osal.train(out=tmp_path, data=photos, known=3, learner=learner, **encoding, **QUICK)
    assert result.rounds[0]["accuracy"] > 0.9
    assert osal.evaluate(tmp_path).metrics[0] == pytest.approx(result.test.metrics[0])


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_trains_with_nothing_unlabelled_and_repeats_itself(learner):
    inputs, labels = INPUTS[TRUTH >= 0], TRUTH[TRUTH >= 0]
    neck = 0 if learner == "selftrain" else 64
    first, second = (registry.create("learner", learner).fit(make_task(inputs, labels, neck=neck)) for _ in range(2))
    assert torch.equal(first(torch.tensor(inputs)), second(torch.tensor(inputs)))
    assert (first(torch.tensor(inputs)).argmax(1).numpy() == labels).mean() > 0.85


def test_a_diverging_loss_is_reported():
    task = make_task(INPUTS, reveal(TRUTH), neck=8, optimizer="sgd", lr=1e12)
    with pytest.raises(OsalError, match="diverged"):
        registry.create("learner", "plain").fit(task)


@pytest.mark.parametrize(("epochs", "min_steps", "steps"), [(3, 1, 18), (4, 50, 50)])
def test_the_loop_marks_each_epoch_once(epochs, min_steps, steps):
    task = make_task(INPUTS, TRUTH, neck=8, epochs=epochs, min_steps=min_steps)
    starts = [step.starts_epoch for step in Trainer(task.blueprint.build(3), task)]
    assert (len(starts), sum(starts), starts[0]) == (steps, epochs, True)


def test_outlier_loss_agrees_with_pytorch_ood():
    logits = torch.tensor(generator(0).normal(size=(6, 4)), dtype=torch.float32)
    theirs = OutlierExposureLoss(alpha=1.0, reduction="none")(logits, torch.full((6,), -1))
    torch.testing.assert_close(uniform_loss(logits), theirs)


def test_oe_flattens_the_outliers_that_it_is_meant_to():
    def confidence(querying):
        task = make_task(INPUTS, reveal(TRUTH, 10, 40), neck=64, querying=querying, min_steps=150)
        top = registry.create("learner", "oe").fit(task)(task.inputs).softmax(1).amax(1)
        return top[TRUTH >= 0].mean(), top[TRUTH < 0].mean()

    (known, unknown), (known_if_pool_is_outliers, _) = confidence(True), confidence(False)
    assert unknown < 0.5 < 0.9 < known
    assert known_if_pool_is_outliers < known - 0.05


def test_udg_s_group_filter_by_hand():
    members = [[0] * 5 + [UNLABELLED], [1] * 4 + [UNLABELLED], [UNKNOWN, UNLABELLED] * 3, [], [0, 1, UNLABELLED]]
    groups = Groups(np.repeat(np.arange(5), [len(each) for each in members]), 5)
    labels, weights = Udg().filter_groups(groups, np.concatenate(members).astype(int), 2)
    assert labels.tolist() == [0] * 6 + [UNKNOWN] * 14  # four of five is not above 0.8
    assert weights.tolist() == [1] * 11 + [2] * 6 + [1] * 3


def test_udg_s_confidence_filters_by_hand():
    logits = torch.tensor([[0.99, 0.01], [0.1, 0.9], [0.85, 0.15], [0.6, 0.4], [0.3, 0.7], [0.5, 0.5]]).log()
    admitted = {
        name: Udg(filter=name).filter_confidence(logits, np.arange(1, 6)).tolist()
        for name in ("thresh", "sort", "none")
    }
    assert admitted == {"thresh": [-1, 1, 0, -1, -1, -1], "sort": [-1, 1, -1, -1, -1, -1], "none": [-1] * 6}


def test_an_empty_group_does_not_shrink_the_others_weights():
    assert group_weights(np.array([1, 0, 4]))[[0, 2]] == pytest.approx([4 / 3, 2 / 3])


def test_udg_s_loss_by_hand():
    logits, task = generator(0).normal(size=(4, 3)), make_task(INPUTS, TRUTH, neck=8)
    trainer = Trainer(task.blueprint.build(3), task)
    loss = Udg().loss(torch.tensor(logits), torch.tensor([2, 0, -1, -1]), torch.tensor([9, 9, 1, 2]), trainer)
    uniform = [np.mean([cross_entropy(row, label) for label in range(3)]) for row in logits]
    supervised = (cross_entropy(logits[0], 2) + cross_entropy(logits[1], 0)) / 2
    assert loss.item() == pytest.approx(supervised + 0.5 * (uniform[2] + 2 * uniform[3]) / 2)


def test_udg_admits_the_unlabelled_knowns_and_no_answered_unknown():
    inputs, truth = problem(per_class=100, noise=0.2)
    task = make_task(inputs, reveal(truth, 90, 20), neck=64, epochs=5)
    Udg(clusters=12, dimensions=5).fit(task)
    assert len(task.pseudo_labels) >= 20
    assert all(truth[row] == label and task.labels[row] == UNLABELLED for row, label in task.pseudo_labels.items())


def test_proser_s_loss_by_hand():
    learner, task = registry.create("learner", "proser"), make_task(INPUTS, TRUTH, neck=8, batch_size=8)
    model = task.start(learner.build(task.blueprint, 3))
    trainer = Trainer(model, task)
    step = next(iter(trainer))
    labels, encoded = step.labels.tolist(), model.backbone(step.inputs)

    def extended(vector):
        features = model.neck(vector[None])
        return np.array([*model.classifier(features)[0].tolist(), model.heads["dummies"](features).max().item()])

    known = np.mean([cross_entropy(extended(encoded[i]), labels[i]) for i in range(4)])
    runner_up = np.mean([cross_entropy(np.delete(extended(encoded[i]), labels[i]), -1) for i in range(4)])
    pairs = [(i, j) for i, j in ((4, 7), (5, 4), (6, 5), (7, 6)) if labels[i] != labels[j]]
    between = np.mean([cross_entropy(extended(0.3 * encoded[i] + 0.7 * encoded[j]), -1) for i, j in pairs])
    assert 0 < len(pairs) < 4
    assert learner.loss(model, trainer, step.inputs, step.labels, 0.3).item() == pytest.approx(
        known + runner_up + 0.1 * between, rel=1e-5
    )


@pytest.mark.parametrize(
    ("similarity", "dividend"), [("i", [3.5, 7]), ("e", [-1.5 + 0.6 * 2**0.5, -3 + 1.6 * 2**0.5]), ("c", [0.6, 0.8])]
)
def test_godin_s_heads_by_hand(similarity, dividend):
    head = Decomposed(2, 2, similarity).eval()
    head.classes.weight.data, head.classes.bias.data = torch.tensor([[1.0, 0], [0, 2]]), torch.tensor([0.5, -1])
    head.gate[0].weight.data, head.gate[0].bias.data = torch.tensor([[1.0, -1]]), torch.zeros(1)
    divisor = 1 / (1 + np.exp(1))
    assert head(torch.tensor([[3.0, 4]]))[0].tolist() == pytest.approx(np.array(dividend) / divisor, rel=1e-4)
