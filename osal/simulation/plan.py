"""A run that is ready to start. Making a plan checks all that can be checked quickly."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from osal import registry
from osal.config import QuerySettings, Settings
from osal.core import recipe
from osal.core.batches import Selector
from osal.core.recipe import Recipe
from osal.data import readers
from osal.data.depth import find_bit_depth, has_deep_images
from osal.data.images import thumbnail_size
from osal.data.samples import Samples
from osal.data.split import ADDED, Split
from osal.evaluation.benchmarks import Benchmark, Classes, locate_benchmark, read_benchmark
from osal.models.devices import pick_device
from osal.models.embedder import Embedder

LIBRARIES = ("osal", "torch", "torchvision", "timm", "numpy", "pillow", "matplotlib", "faiss-cpu", "faiss-gpu")


class Plan:
    """The objects that resolved settings describe, for one split of the data."""

    def __init__(self, settings: Settings, split: Split) -> None:
        self.settings = settings
        self.split = split
        self.classes = Classes(split.classes, split.data_classes)
        self.recipe = Recipe.of(settings)
        self.selector = Selector.of(self.recipe, settings)
        self.test = Benchmark({settings.eval: split.test})
        self.benchmark = None
        if settings.benchmark not in (None, "none"):
            self.benchmark = read_benchmark(str(settings.benchmark), self.classes)
            for name, samples in self.benchmark.sets.items():
                samples.require_like(split.pool, f"the benchmark's set {name}")
        self.preprocessors = self.recipe.preprocessors

    def identity(self) -> dict[str, Any]:
        """What must be the same when a run is resumed."""
        return {
            "classes": self.split.classes,
            "data_classes": self.split.data_classes,
            "data": self._data,
            "encoder_weights": [preprocessor.weights_digest for preprocessor in self.preprocessors],
        }

    def facts(self) -> dict[str, Any]:
        """What a store starts with."""
        versions = {name: found.version for name in LIBRARIES for found in metadata.distributions(name=name)}
        return self.identity() | {
            "kind": "run",
            "settings": self.settings.model_dump(),
            "versions": {"python": platform.python_version(), **versions},
            "hardware": f"{platform.system()} {platform.machine()}, {self.recipe.device}",
            "adapted": self.selector.strategy.adapted,
            "overlap": 0 if self.settings.separate_copies else len(self.split.overlap),
        }

    def to_embed(self) -> Iterator[tuple[int, Samples]]:
        """All that the run will embed, each part with its preprocessor's position."""
        for position, preprocessor in enumerate(self.preprocessors):
            if isinstance(preprocessor, Embedder):
                yield position, self.split.pool
        if isinstance(self.preprocessors[0], Embedder):
            yield 0, self.split.test
            for samples in self.benchmark.sets.values() if self.benchmark else ():
                yield 0, samples

    @cached_property
    def _data(self) -> str:
        return self.split.fingerprint()


def check_names(settings: QuerySettings) -> None:
    """Refuse a misspelt method or option before any data is read."""
    registry.create("strategy", settings.strategy)
    if settings.learner.name != "auto":
        registry.create("learner", settings.learner)
    if settings.detector.name != "auto":
        registry.create("detector", settings.detector)
    pick_device(settings.device)


def resolve(settings: Settings, pool: Samples) -> Settings:
    """Fill in what depends on the data, the encoder and the machine, and make paths absolute."""
    found: dict[str, Any] = {kind: registry.storable(kind, getattr(settings, kind)) for kind in registry.USERS_KINDS}
    if settings.source_size is None and not pool.embedded:
        is_own = np.array([not name.startswith(ADDED) for name in pool.ids])
        found["source_size"] = thumbnail_size(pool.items[is_own] if settings.unlabeled else pool.items)
    if settings.bit_depth is None:
        found["bit_depth"] = _bit_depth(settings, pool)
    resolved = recipe.resolve(settings.model_copy(update=found), pool, settings.data)
    places = {
        "benchmark": locate_benchmark(settings),
        "data": readers.locate(settings.data),
        "unlabeled": settings.unlabeled and readers.locate(settings.unlabeled),
        "threads": settings.threads or torch.get_num_threads(),
    }
    return resolved.model_copy(update=places)


def _bit_depth(settings: Settings, pool: Samples) -> int:
    """The whole source counts, so that the depth holds its test images and does not depend on the seed."""
    sources = filter(None, (settings.data, settings.unlabeled)) if has_deep_images(pool.items) else ()
    return find_bit_depth(*(readers.read_all(source).items for source in sources))


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Sums depend on how they are split over threads, so a run keeps its count when it is resumed."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        with threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)
