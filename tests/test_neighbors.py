import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize

from osal.conventions import generator
from osal.utils import neighbors
from osal.utils.blocks import Lazy


@pytest.fixture(params=sorted({neighbors.USE_FAISS, False}), ids=lambda on: "faiss" if on else "scikit-learn")
def backend(request, monkeypatch):
    monkeypatch.setattr(neighbors, "USE_FAISS", request.param)


def test_nearest_is_exact_and_never_pads(backend):
    queries, points = generator(0).normal(size=(30, 5)), generator(1).normal(size=(8, 5))
    squared, rows = neighbors.nearest(queries, points, 20)
    expected = cdist(queries, points, "sqeuclidean")
    assert np.array_equal(rows, expected.argsort(1))
    np.testing.assert_allclose(squared, np.sort(expected, 1), rtol=1e-4)


def test_kmeans_reaches_a_fixed_point_on_all_the_points(backend):
    points = generator(0).normal(size=(900, 2)) + np.repeat([[0, 0], [9, 9]], 450, axis=0)
    clustering = neighbors.kmeans(points, 2, generator(0), iterations=30)
    means = [points[clustering.assignment == cluster].mean(0) for cluster in range(2)]
    np.testing.assert_allclose(clustering.centres, means, atol=1e-4)
    assert sorted(neighbors.kmeans(points[:3], 10, generator(0)).assignment) == [0, 1, 2]


def test_whitening_agrees_with_scikit_learn():
    points = generator(0).normal(size=(200, 6)) @ generator(1).normal(size=(6, 6)) + 3
    ours, theirs = (
        neighbors.whiten(Lazy.of(torch.tensor(points)), 4, generator(0)),
        PCA(4, whiten=True).fit_transform(points),
    )
    np.testing.assert_allclose(ours @ ours.T, normalize(theirs) @ normalize(theirs).T, atol=1e-6)
    assert np.isfinite(neighbors.whiten(Lazy.of(torch.ones(5, 3)), 256, generator(0))).all()


def test_approximate_neighbours_find_nearly_all_true_ones(monkeypatch):
    points = generator(0).normal(size=(3000, 6)).astype("f4")
    exact = neighbors.neighbours(points, 5, generator(0))[1]
    monkeypatch.setattr(neighbors, "EXACT_POINTS", 1200)
    found = neighbors.neighbours(points, 5, generator(0))[1]
    assert (found[:, 0] == np.arange(3000)).all()
    assert 0.9 < (found[:, :, None] == exact[:, None]).any(1).mean() < 1
