"""What every strategy must do, and the parts that they share."""

import shutil
import tracemalloc

import numpy as np
import pytest
import torch
from helpers import ROOT, make_view, problem, reveal
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from torch.overrides import TorchFunctionMode

import osal
from osal import registry
from osal.conventions import UNLABELLED, generator
from osal.simulation.conformance import CASES
from osal.strategies.batches import rank_within, share_out, spread, take_turns

EXAMPLES = [f"{ROOT}/strategies/{name}.py" for name in ("doubtful_knowns", "steered_margin")]
NAMES = [*registry.METHODS["strategy"], "entropy:filter=true", *EXAMPLES]
INPUTS, TRUTH = problem(per_class=20)
FLAWED = """
import numpy as np
from osal.strategies import Strategy

class Flawed(Strategy):
    _calls: int = 0

    def select(self, view):
        self._calls += 1
        return PICKS
"""


@pytest.mark.parametrize("name", NAMES, ids=lambda name: name.rpartition("/")[2])
def test_conformance(name):
    assert osal.check(name.replace("mqnet", "mqnet:steps=10")) == dict.fromkeys(CASES)


@pytest.mark.parametrize(
    ("picks", "case", "problem"),
    [
        ("np.random.default_rng().permutation(view.candidates)[: view.budget]", "the usual case", "other picks"),
        ("np.roll(view.candidates, self._calls)[: view.budget]", "the usual case", "keep state in view.state"),
        ("view.candidates[:12]", "a budget above the pool", "must return 106 positions"),
        ("view.candidates[view.probabilities[view.candidates, 1].argsort()[: view.budget]]", "one class", "line 10"),
    ],
)
def test_conformance_finds_flaws(picks, case, problem, tmp_path, osal_command):
    (tmp_path / "flawed.py").write_text(FLAWED.replace("PICKS", picks))
    status, output, _ = osal_command("check", "flawed.py")
    assert status == 1
    assert problem in next(line for line in output.splitlines() if line.startswith(f"FAILED  {case}"))


def test_a_strategy_from_an_entry_point(tmp_path, monkeypatch):
    shutil.copy(ROOT / "strategies/doubtful_knowns.py", tmp_path / "their_package.py")
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text(
        "[osal.strategies]\ntheirs = their_package:DoubtfulKnowns"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert registry.names("strategy")[-1] == "theirs"
    assert registry.create("strategy", "theirs:shortlist=2").shortlist == 2


@pytest.mark.parametrize("name", registry.METHODS["strategy"])
def test_no_strategy_builds_an_array_of_the_pool_squared(name, monkeypatch):
    """Pool x pool would be 9 million numbers here, and pool x classes x features 7.7 million."""
    monkeypatch.setattr("osal.strategies.herding.KEPT_WHOLE", 1000)  # a fixed allowance, scaled down with the pool
    rng = generator(0)
    sizes = []
    labels = np.r_[np.arange(80) % 41 - 1, np.full(2920, UNLABELLED)]
    view = make_view(rng.normal(size=(3000, 64)).astype("f4"), labels, 10, n_classes=40, min_steps=2, epochs=1)

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **keywords or {})
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    strategy = registry.create("strategy", name)
    strategy.propose(make_view(INPUTS, reveal(TRUTH, 3, 5), 10, min_steps=2))  # imports would count as arrays
    tracemalloc.start()
    with Watching():
        strategy.propose(view)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max([*sizes, peak / 4]) < 4e6


@pytest.mark.parametrize(
    ("name", "uncertainty"),
    [("entropy", entropy), ("leastconfidence", lambda p: -max(p)), ("margin", lambda p: sorted(p)[-2] - sorted(p)[-1])],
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
