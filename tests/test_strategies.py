"""What every strategy must do, and the parts that they share."""

import numpy as np
import pytest
from helpers import ROOT, make_view, problem, reveal
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from osal import registry
from osal.conventions import UNLABELLED, generator
from osal.strategies.batches import rank_within, share_out, spread, take_turns

NAMES = [*registry.METHODS["strategy"], "entropy:filter=true", *map(str, (ROOT / "strategies").glob("*.py"))]
INPUTS, TRUTH = problem(per_class=20)
CASES = {
    "usual": (INPUTS, reveal(TRUTH, 3, 5), 12, 3),
    "no labels": (INPUTS, reveal(TRUTH, 0, 0), 12, 3),
    "only unknowns answered": (INPUTS, reveal(TRUTH, 0, 5), 12, 3),
    "one class": (INPUTS, reveal(np.where(TRUTH == 0, 0, -1), 3, 0), 12, 1),
    "a class without a label": (INPUTS, reveal(TRUTH, 3, 2), 12, 4),
    "identical images": (np.ones_like(INPUTS), reveal(TRUTH, 3, 5), 12, 3),
    "a budget of one": (INPUTS, reveal(TRUTH, 3, 5), 1, 3),
    "the whole pool": (INPUTS, reveal(TRUTH, 3, 5), 106, 3),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", NAMES, ids=lambda name: name.rpartition("/")[2])
def test_a_full_batch_of_new_images_and_the_same_for_the_same_seed(name, case):
    inputs, labels, budget, n_classes = CASES[case]
    first, second = (
        registry.create("strategy", name).propose(make_view(inputs, labels, budget, n_classes=n_classes, min_steps=5))
        for _ in range(2)
    )
    assert len(first) == len(set(first)) == budget
    assert (labels[first] == UNLABELLED).all()
    assert first.tolist() == second.tolist()


@pytest.mark.parametrize(
    ("name", "uncertainty"), [("entropy", entropy), ("margin", lambda p: sorted(p)[-2] - sorted(p)[-1])]
)
def test_uncertainty_strategies_take_the_most_uncertain(name, uncertainty):
    view = make_view(INPUTS, reveal(TRUTH), 10)
    expected = sorted(view.candidates, key=lambda row: -uncertainty(view.probabilities[row]))[:10]
    assert registry.create("strategy", name).propose(view).tolist() == expected


@given(st.lists(st.integers(0, 4), max_size=30))
def test_rank_within_counts_earlier_members(groups):
    assert rank_within(np.array(groups)).tolist() == [groups[:index].count(each) for index, each in enumerate(groups)]


def test_groups_take_turns():
    assert take_turns(np.array([10, 11, 12, 13, 14]), np.array([0, 0, 0, 1, 1]), 4).tolist() == [10, 13, 11, 14]


def test_spread_takes_the_best_of_each_cluster():
    features = np.array([[0, 0], [0, 0.1], [0.1, 0], [9, 9], [9, 9.1]])
    assert spread(np.arange(5), features, 2, generator(0)).tolist() == [0, 3]


@given(st.integers(0, 50), st.integers(0, 50), st.floats(0, 1), st.data())
def test_the_budget_is_spent_and_no_side_overdrawn(first, second, share, data):
    budget = data.draw(st.integers(0, first + second))
    to_first, to_second = share_out(budget, share, first, second)
    assert to_first + to_second == budget
    assert 0 <= to_first <= first
    assert 0 <= to_second <= second
    assert to_second == round(share * budget) or to_first == first or to_second == second
