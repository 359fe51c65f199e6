"""A GPU records a training step once. On a CPU, this checks that such a recording would stand for every later step."""

from collections import Counter

import pytest
import torch
from helpers import make_task, make_view, problem, reveal
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from osal import registry
from osal.learners.replay import WARM_UP

NEED_THE_HOST = {"_local_scalar_dense", "nonzero", "lift_fresh", "masked_select", "equal"}
INPUTS, TRUTH = problem()


class Tape(TorchDispatchMode):
    """Each operation with its constants. A tensor goes by the order of its making, or else by its fixed address."""

    def __init__(self, arguments):
        super().__init__()
        self.operations, self.made, self.alive = [], {}, []
        self.note(arguments)

    def note(self, tensors):
        self.alive += tensors  # so that no address is used twice
        for tensor in tensors:
            self.made.setdefault(address(tensor), f"made {len(self.made)}")

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation.overloadpacket.__name__ not in NEED_THE_HOST
        given = [address(each) if torch.is_tensor(each) else None for each in tree_leaves((arguments, keywords))]
        constants = [each for each in tree_leaves((arguments, keywords)) if isinstance(each, int | float)]
        self.operations.append((operation, constants, [self.made.get(each, each) for each in given]))
        result = operation(*arguments, **keywords or {})
        self.note([each for each in tree_leaves(result) if torch.is_tensor(each) and address(each) not in given])
        return result


def address(tensor):
    return tensor.untyped_storage().data_ptr()


@pytest.fixture
def replays(monkeypatch):
    """Has an entry for each step that was found to be the same as the recorded one."""
    checked = []

    def replayed(function, device):
        calls, recorded = Counter(), {}

        def call(*given):
            arguments = [torch.as_tensor(each).clone() for each in given]
            calls[shapes := tuple(each.shape for each in arguments)] += 1
            if calls[shapes] <= WARM_UP:
                return function(*arguments)
            with Tape(arguments) as tape:
                results = function(*arguments)
            checked.extend([shapes] * (shapes in recorded))
            if tape.operations != recorded.setdefault(shapes, tape.operations):
                raise AssertionError("the step changed")
            return results

        return call

    monkeypatch.setattr("osal.learners.trainer.replayed", replayed)
    return checked


@pytest.mark.parametrize("name", ["plain", "oe", "udg", "proser", "godin", "ova", "e2oal"])
def test_a_learner_s_steps_are_all_alike(name, replays):
    registry.create("learner", name).fit(make_task(INPUTS, reveal(TRUTH, 5, 10), neck=16, min_steps=12))
    assert replays


@pytest.mark.parametrize("name", ["pal:meta_every=2", "pal-paper", "lfosa", "eoal", "bual", "eaoa", "e2oal"])
def test_a_strategy_s_steps_are_all_alike(name, replays):
    registry.create("strategy", name).propose(make_view(INPUTS, reveal(TRUTH, 5, 10), 5, min_steps=12))
    assert replays


@pytest.mark.parametrize("fault", [lambda loss, step: loss * step, lambda loss, step: loss * loss.item()])
def test_the_check_notices_a_step_that_a_recording_would_get_wrong(fault, replays, monkeypatch):
    steps = iter(range(100))
    monkeypatch.setattr("osal.learners.trainer.Trainer.balanced", lambda _, each, __: fault(each.mean(), next(steps)))
    with pytest.raises(AssertionError):
        registry.create("learner", "plain").fit(make_task(INPUTS, reveal(TRUTH, 5), neck=16))
