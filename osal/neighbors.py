"""Clustering, whitening and nearest neighbours. The one place that imports faiss."""

import sys
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from osal.conventions import Array, Generator

# On macOS, faiss and torch each bring an OpenMP runtime, and a process that loads both crashes.
USE_FAISS = sys.platform != "darwin"
WHITENING_SAMPLE = 10_000
EXACT_POINTS = 4000
CELL_POINTS = 150


@dataclass(frozen=True, eq=False)
class Clustering:
    centres: Array
    assignment: Array
    distances: Array  # squared, from each point to its centre


def kmeans(points: Array, k: int, rng: Generator, *, iterations: int = 10, per_centre: int | None = None) -> Clustering:
    """Lloyd's algorithm from random points, fitted on at most `per_centre` points a centre. Clusters may be empty."""
    points = np.ascontiguousarray(points, np.float32)
    k, seed = min(k, len(points)), int(rng.integers(2**31))
    fitted_on = sample(points, k * per_centre, rng) if per_centre else points
    if USE_FAISS:
        import faiss

        # faiss would otherwise subsample on its own, and print a warning about small clusters.
        sizes = {"min_points_per_centroid": 1, "max_points_per_centroid": len(fitted_on)}
        fitted = faiss.Kmeans(points.shape[1], k, niter=iterations, seed=seed, gpu=faiss.get_num_gpus() > 0, **sizes)
        fitted.train(fitted_on)
        centres = np.asarray(fitted.centroids)
    else:
        from sklearn.cluster import KMeans

        centres = (
            KMeans(k, init="random", n_init=1, max_iter=iterations, random_state=seed).fit(fitted_on).cluster_centers_
        )
    squared, assignment = nearest(points, centres)
    return Clustering(centres, assignment[:, 0], squared[:, 0])


def nearest(queries: Array, points: Array, k: int = 1) -> tuple[Array, Array]:
    """Squared distances to, and rows of, each query's k nearest points (all points, if there are fewer)."""
    queries, points = np.ascontiguousarray(queries, np.float32), np.ascontiguousarray(points, np.float32)
    k = min(k, len(points))  # faiss would pad with row -1
    if USE_FAISS:
        import faiss

        index: faiss.Index = faiss.IndexFlatL2(points.shape[1])
        index = faiss.index_cpu_to_all_gpus(index) if faiss.get_num_gpus() else index
        index.add(points)
        squared, rows = index.search(queries, k)
        return squared, rows
    from sklearn.neighbors import NearestNeighbors

    distances, rows = NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points).kneighbors(queries)
    return distances**2, rows


def neighbours(points: Array, k: int, rng: Generator) -> tuple[Array, Array]:
    """`nearest` among the points themselves, each one's own row included.

    Past EXACT_POINTS it is approximate: points are grouped into cells, and a cell searches only the cells near it.
    """
    if len(points) <= EXACT_POINTS:
        return nearest(points, points, k)
    cells = kmeans(points, len(points) // CELL_POINTS, rng, iterations=5, per_centre=30)
    members = [np.flatnonzero(cells.assignment == cell) for cell in range(len(cells.centres))]
    squared, rows = np.empty((len(points), k), np.float32), np.empty((len(points), k), np.int64)
    for cell, by_distance in enumerate(nearest(cells.centres, cells.centres, len(members))[1]):
        if len(members[cell]):
            order = [cell, *by_distance[by_distance != cell]]
            enough = np.searchsorted(np.cumsum([len(members[each]) for each in order]), EXACT_POINTS) + 1
            searched = np.concatenate([members[each] for each in order[:enough]])
            squared[members[cell]], found = nearest(points[members[cell]], points[searched], k)
            rows[members[cell]] = searched[found]
    return squared, rows


def finch(points: Array, count: int, rng: Generator) -> Array:
    """FINCH (Sarfraz et al., 2019): join each cluster to its nearest by cosine, until `count` or fewer are left."""
    assignment, sums = np.arange(len(points)), points
    while (size := len(sums)) > count:
        squared, rows = neighbours(unit(sums), 2, rng)
        other = np.where(rows[:, 1] == np.arange(size), rows[:, 0], rows[:, 1])
        left, merged = _components(np.arange(size), other, size)
        if left < count and size < len(points):  # too coarse: join only the closest pair
            closest = squared[:, 1].argmin(0, keepdims=True)
            _, merged = _components(closest, other[closest], size)
        assignment, sums = merged[assignment], group_sums(sums, merged)
    return assignment


def group_sums(points: Array, assignment: Array) -> Array:
    membership = sparse.csr_array((np.ones(len(points), np.float32), (assignment, np.arange(len(points)))))
    sums: Array = membership @ points
    return sums


def unit(points: Array) -> Array:
    """Rows scaled to length 1."""
    return torch.nn.functional.normalize(torch.tensor(points)).numpy()


def whiten(points: torch.Tensor, dimensions: int, rng: Generator) -> Array:
    """Project on the leading principal axes, give each unit variance, and scale rows to length 1."""
    some = points[sample(np.arange(len(points)), WHITENING_SAMPLE, rng)]
    mean = some.mean(0)
    centred = some - mean
    variances, axes = torch.linalg.eigh((centred.T @ centred).cpu().double() / len(some))
    kept = slice(-max(1, min(dimensions, len(some) - 1)), None)
    # Without a floor, directions in which nothing varies would be blown up into noise.
    floored = variances[kept].clamp(min=max(1e-6 * float(variances[-1]), 1e-12))
    projection = (axes[:, kept] / floored.sqrt()).to(points)
    return torch.nn.functional.normalize(points @ projection - mean @ projection).cpu().numpy()


def _components(first: Array, second: Array, size: int) -> tuple[int, Array]:
    count, component = connected_components(sparse.csr_matrix((np.ones(len(first)), (first, second)), (size, size)))
    return count, component


def sample(rows: Array, count: int, rng: Generator) -> Array:
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]
