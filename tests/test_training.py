"""The training settings that papers differ in, against torch and scikit-learn."""

import copy

import numpy as np
import pytest
import torch
from helpers import make_task, problem, reveal
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from osal.learners.plain import Plain
from osal.learners.trainer import Trainer

INPUTS, TRUTH = problem()
LOPSIDED = np.where(TRUTH == 0, 0, reveal(TRUTH, 3))


def test_without_balancing_the_convex_fit_is_plain_logistic_regression():
    task = make_task(INPUTS, LOPSIDED, balanced=False)
    outputs = Plain().fit(task).outputs(task.inputs)
    features = outputs.features.numpy()
    reference = LogisticRegression(C=1 / 0.3, fit_intercept=False, tol=1e-8)
    reference.fit(features[task.known], LOPSIDED[task.known])
    np.testing.assert_allclose(outputs.logits.softmax(1), reference.predict_proba(features), atol=2e-3)


@pytest.mark.parametrize("nesterov", [False, True])
def test_unbalanced_training_takes_the_steps_of_torch_s_sgd(nesterov):
    task = make_task(INPUTS, LOPSIDED, balanced=False, optimizer="sgd", nesterov=nesterov, lr=0.1, schedule="constant")
    model = task.new_model()
    reference = copy.deepcopy(model)
    optimizer = torch.optim.SGD(reference.parameters(), 0.1, 0.9, weight_decay=0.05, nesterov=nesterov)
    trainer = Trainer(model, task)
    descend = trainer.descent(lambda inputs, labels: trainer.cross_entropy(model(inputs), labels))
    for step in trainer:
        descend(step.inputs, step.labels)
        optimizer.zero_grad()
        functional.cross_entropy(reference(step.inputs), step.labels).backward()
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize(("make_trainer", "decay"), [(Trainer, 0.9), (Trainer.for_detector, 0)])
def test_a_classifier_ends_as_the_moving_average_of_its_steps_and_a_detector_as_the_last(make_trainer, decay):
    task = make_task(INPUTS, LOPSIDED, moving_average=0.9)
    model = task.new_model()
    trainer = make_trainer(model, task)
    descend = trainer.descent(lambda inputs, labels: trainer.cross_entropy(model(inputs), labels))
    history = []
    for step in trainer:
        descend(step.inputs, step.labels)
        history.append(model.classifier.weight.detach().numpy().copy())
    expected = np.average(history, axis=0, weights=decay ** np.arange(len(history))[::-1])
    np.testing.assert_allclose(model.classifier.weight.detach(), expected, atol=1e-6)
