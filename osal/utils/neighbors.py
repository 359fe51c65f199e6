"""Clustering, whitening and nearest neighbours. The one place that imports faiss."""

import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from osal.conventions import Array, Generator
from osal.utils.blocks import Lazy

# On macOS, faiss and torch each bring an OpenMP runtime, and a process that loads both crashes.
USE_FAISS = sys.platform != "darwin"
WHITENING_SAMPLE = 10_000
EXACT_POINTS = 4000
CELL_POINTS = 150
MOST_CELLS = 256
MOST_ON_GPU = 2048  # neighbours; faiss-gpu refuses more
# The OpenBLAS in faiss's wheel takes any CPU newer than itself for a Pentium 4, and is then five times slower.
KERNELS = {"AVX512": "SkylakeX", "AVX2": "Haswell"}


@dataclass(frozen=True, eq=False)
class Clustering:
    """The k x D centres of a clustering, and each point's cluster and distance."""

    centres: Array
    assignment: Array
    distances: Array  # squared, from each point to its centre


def load_faiss() -> Any:
    """Import faiss, and set it to use this CPU's kernels and torch's number of threads."""
    kernels = KERNELS.get(torch.backends.cpu.get_cpu_capability())
    with ExitStack() as stack:
        if kernels and "faiss" not in sys.modules and "OPENBLAS_CORETYPE" not in os.environ:
            os.environ["OPENBLAS_CORETYPE"] = kernels
            stack.callback(os.environ.pop, "OPENBLAS_CORETYPE", None)  # other libraries choose well by themselves
        import faiss

    # It would compare a few hundred queries pair by pair, which is several times slower than a matrix product.
    faiss.cvar.distance_compute_blas_threshold = min(faiss.cvar.distance_compute_blas_threshold, 4000)
    faiss.omp_set_num_threads(torch.get_num_threads())  # it has an OpenMP runtime of its own
    return faiss


def kmeans(
    points: Array,
    k: int,
    rng: Generator,
    *,
    iterations: int = 10,
    per_centre: int | None = None,
    start: Array | None = None,
) -> Clustering:
    """Lloyd's algorithm, fitted on at most `per_centre` points a centre. Clusters may be empty.

    It starts from random points, or from the means of the clusters in `start`, an earlier assignment.
    """
    points = np.ascontiguousarray(points, np.float32)
    k = min(k, len(points))
    seed = int(rng.integers(2**31))
    fitted_on = sample(points, k * per_centre, rng) if per_centre else points
    first = None if start is None else _means_or_points(points, start, k, rng)
    if USE_FAISS:
        faiss = load_faiss()
        # faiss would otherwise subsample on its own, and print a warning about small clusters.
        sizes = {"min_points_per_centroid": 1, "max_points_per_centroid": len(fitted_on)}
        fitted = faiss.Kmeans(points.shape[1], k, niter=iterations, seed=seed, gpu=faiss.get_num_gpus() > 0, **sizes)
        fitted.train(fitted_on, init_centroids=first)
        centres = np.asarray(fitted.centroids)
    else:
        from sklearn.cluster import KMeans

        stand_in = KMeans(
            k, init="random" if first is None else first, n_init=1, max_iter=iterations, random_state=seed
        )
        centres = stand_in.fit(fitted_on).cluster_centers_
    squared, assignment = nearest(points, centres)
    return Clustering(centres, assignment[:, 0], squared[:, 0])


def nearest(queries: Array, points: Array, k: int = 1) -> tuple[Array, Array]:
    """Squared distances to, and rows of, each query's k nearest points (all points, if there are fewer)."""
    queries = np.ascontiguousarray(queries, np.float32)
    points = np.ascontiguousarray(points, np.float32)
    k = min(k, len(points))  # faiss would pad with row -1
    if USE_FAISS:
        faiss = load_faiss()
        index = faiss.IndexFlatL2(points.shape[1])
        if faiss.get_num_gpus() and k <= MOST_ON_GPU:
            index = faiss.index_cpu_to_all_gpus(index)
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
    members = members_of(cells.assignment, len(cells.centres))
    sizes = np.array([len(each) for each in members])
    squared = np.empty((len(points), k), np.float32)
    rows = np.empty((len(points), k), np.int64)
    occupied = np.flatnonzero(sizes)
    around = occupied[nearest(cells.centres[occupied], cells.centres[occupied], max(MOST_CELLS, k))[1]]
    for cell, by_distance in zip(occupied, around, strict=True):
        order = np.r_[cell, by_distance[by_distance != cell]]
        enough = np.searchsorted(sizes[order].cumsum(), EXACT_POINTS) + 1
        searched = np.concatenate([members[each] for each in order[:enough]])
        squared[members[cell]], found = nearest(points[members[cell]], points[searched], k)
        rows[members[cell]] = searched[found]
    return squared, rows


def finch(points: Array, count: int, rng: Generator) -> Array:
    """FINCH (Sarfraz et al., 2019): join each cluster to its nearest by cosine, until `count` or fewer are left."""
    assignment = np.arange(len(points))
    sums = points
    while len(sums) > count:
        size = len(sums)
        rows = neighbours(unit(sums), 2, rng)[1]
        other = np.where(rows[:, 1] == np.arange(size), rows[:, 0], rows[:, 1])
        left, merged = _components(np.arange(size), other, size)
        if left < count and size < len(points):  # too coarse
            merged = _join_closest(sums, other, size - count)
        assignment = merged[assignment]
        sums = group_sums(sums, merged)
    return assignment


def _join_closest(sums: Array, other: Array, times: int) -> Array:
    """Join the closest pair of clusters, so many times. `other` is each one's nearest."""
    points = unit(sums)
    sums = sums.copy()
    is_gone = np.zeros(len(sums), bool)
    pairs = []
    cosines = np.einsum("ij,ij->i", points, points[other])
    for _ in range(times):
        kept = cosines.argmax()
        gone = other[kept]
        pairs.append((kept, gone))
        sums[kept] += sums[gone]
        points[kept] = unit(sums[kept, None])
        is_gone[gone] = True
        cosines[gone] = -np.inf
        # Of any pair, the one that changed last knows the other, so only these need to look again.
        for row in np.flatnonzero(((other == kept) | (other == gone)) & ~is_gone):
            around = np.where(is_gone, -np.inf, points @ points[row])
            around[row] = -np.inf
            other[row] = around.argmax()
            cosines[row] = around.max()
    first, second = np.transpose(pairs)
    return _components(first, second, len(sums))[1]


def members_of(assignment: Array, count: int) -> list[Array]:
    """The rows of each of `count` groups, in order."""
    return np.split(np.argsort(assignment, kind="stable"), np.bincount(assignment, minlength=count).cumsum()[:-1])


def group_sums(points: Array, assignment: Array) -> Array:
    """The sum of each group's points, groups x width. `assignment` has each point's group, counted from 0."""
    membership = sparse.csr_array((np.ones(len(points), np.float32), (assignment, np.arange(len(points)))))
    sums: Array = membership @ points
    return sums


def unit(points: Array) -> Array:
    """Rows scaled to length 1."""
    return torch.nn.functional.normalize(torch.tensor(points)).numpy()


def principal_axes(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean squares along the axes of the points' scatter about zero, smallest first, and those axes."""
    variances, axes = torch.linalg.eigh((points.T @ points / len(points)).cpu().double())
    return variances.float(), axes.float()


def whiten(points: Lazy, dimensions: int, rng: Generator) -> Array:
    """Project on the leading principal axes, give each unit variance, and scale rows to length 1."""
    some = points[sample(np.arange(len(points)), WHITENING_SAMPLE, rng)]
    mean = some.mean(0)
    variances, axes = principal_axes(some - mean)
    kept = slice(-max(1, min(dimensions, len(some) - 1)), None)
    # Without a floor, directions in which nothing varies would be blown up into noise.
    floored = variances[kept].clamp(min=max(1e-6 * float(variances[-1]), 1e-12))
    projection = (axes[:, kept] / floored.sqrt()).to(some)
    return points.map(lambda block: torch.nn.functional.normalize(block @ projection - mean @ projection)).numpy()


def _means_or_points(points: Array, assignment: Array, k: int, rng: Generator) -> Array:
    """Each cluster's mean, and a random point for an empty one."""
    centres = sample(points, k, rng).copy()
    occupied, groups, sizes = np.unique(assignment, return_inverse=True, return_counts=True)
    centres[occupied] = group_sums(points, groups) / sizes[:, None]
    return centres


def _components(first: Array, second: Array, size: int) -> tuple[int, Array]:
    count, component = connected_components(sparse.csr_matrix((np.ones(len(first)), (first, second)), (size, size)))
    return count, component


def sample(rows: Array, count: int, rng: Generator) -> Array:
    """`count` of the rows, drawn without replacement, or all of them if there are no more."""
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]
