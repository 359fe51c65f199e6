"""A run that is ready to start. Making a plan checks all that can be checked quickly."""

import platform
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from typing import Any

from osal.config import Settings
from osal.data.samples import Samples
from osal.data.split import Split
from osal.evaluation.benchmarks import Benchmark, Classes, read_benchmark
from osal.models.embedder import Embedder
from osal.simulation.setup import Setup
from osal.strategies import Strategy

LIBRARIES = ("osal", "torch", "torchvision", "timm", "numpy", "pillow", "matplotlib", "faiss-cpu", "faiss-gpu")


class Plan:
    def __init__(self, settings: Settings, split: Split) -> None:
        self.settings, self.split, self.setup = settings, split, Setup.of(settings)
        self.strategy: Strategy = self.setup.method("strategy", settings.strategy)
        self.detector, self.test, self.benchmark = self.setup.detector, Benchmark({settings.eval: split.test}), None
        if settings.benchmark not in (None, "none"):
            self.benchmark = read_benchmark(str(settings.benchmark), Classes(split.classes, split.data_classes))
            for name, samples in self.benchmark.sets.items():
                samples.require_like(split.pool, f"the benchmark's set {name}")
        self.preprocessors = self.setup.open_preprocessors()
        self.preprocessor = self.preprocessors[0]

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
            "hardware": f"{platform.system()} {platform.machine()}, {self.setup.device}",
            "adapted": self.strategy.adapted,
            "overlap": 0 if self.settings.separate_copies else len(self.split.overlap),
        }

    def to_embed(self) -> Iterator[tuple[int, Samples]]:
        """All that the run will embed, each part with its preprocessor's position."""
        others = self.split.test, *(self.benchmark.sets.values() if self.benchmark else ())
        for position, preprocessor in enumerate(self.preprocessors):
            if isinstance(preprocessor, Embedder):
                yield from ((position, samples) for samples in (self.split.pool, *(() if position else others)))

    @cached_property
    def _data(self) -> str:
        return self.split.fingerprint()
