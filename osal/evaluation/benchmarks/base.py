"""What every kind of benchmark is read into."""

from dataclasses import dataclass, replace

import numpy as np

from osal.conventions import Array, generator
from osal.data.samples import Samples
from osal.data.split import stratified, to_known


@dataclass(frozen=True)
class Classes:
    """A run's known classes, among all those of its data."""

    known: list[str]
    data: list[str]

    def to_known(self, labels: Array) -> Array:
        return to_known(labels, self.data, self.known)

    def to_data(self, labels: Array) -> Array:
        positions = np.array([self.data.index(name) for name in self.known])
        return np.where(labels >= 0, positions[labels.clip(0)], labels)


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Test sets by name, the known one first. Labels go by content, and are positions among the known classes."""

    sets: dict[str, Samples]
    note: str = ""

    def sampled(self, count: int) -> "Benchmark":
        """At most `count` images of each set, the same for every run with these classes."""
        chosen = {
            name: samples[stratified(samples.labels, count, generator(0, "sample", name))]
            for name, samples in self.sets.items()
        }
        return replace(self, sets=chosen, note=f"{self.note} A sample of at most {count:,} images a set.".strip())
