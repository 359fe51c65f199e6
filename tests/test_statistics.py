import numpy as np
import pytest
from scipy import stats

from osal.conventions import generator
from osal.simulation.report import statistics


def test_the_paired_test_and_interval_agree_with_scipy():
    first, second = generator(0).normal(size=(2, 7))
    theirs = stats.ttest_rel(first, second)
    assert statistics.p_value(first - second) == pytest.approx(theirs.pvalue)
    for comparisons in (1, 4):
        ours, interval = (
            statistics.estimate(first - second, comparisons),
            theirs.confidence_interval(1 - 0.05 / comparisons),
        )
        assert (ours.mean - ours.half_width, ours.mean + ours.half_width) == pytest.approx(interval)


def test_degenerate_differences():
    assert statistics.p_value(np.zeros(5)) == statistics.p_value(np.ones(1)) == 1
    assert statistics.p_value(np.ones(5)) < 1e-9
    assert np.isnan(statistics.estimate(np.ones(1)).half_width)


def test_holm_by_hand():
    assert statistics.holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("target", "labels"), [(0.4, 0), (0.6, 50), (0.7, 100), (0.75, 275), (0.9, None)])
def test_labels_needed(target, labels):
    found = statistics.first_reaching(np.array([0, 100, 200, 300]), np.array([0.5, 0.7, 0.6, 0.8]), target)
    assert found == pytest.approx(labels)
