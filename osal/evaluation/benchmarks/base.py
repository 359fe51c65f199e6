"""What every kind of benchmark is read into."""

from dataclasses import dataclass, field, replace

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
        """Renumber the data's labels by the known classes. Every other class becomes unknown."""
        return to_known(labels, self.data, self.known)

    def to_data(self, labels: Array) -> Array:
        """Renumber labels of the known classes by the data's classes. Negative ones stay."""
        positions = np.array([self.data.index(name) for name in self.known])
        return np.where(labels >= 0, positions[labels.clip(0)], labels)


@dataclass(frozen=True, eq=False)
class Benchmark:
    """Test sets by name, the known one first. Labels go by content, and are positions among the known classes.

    `pooled` holds, by set, the ids of unknown images whose class the training data has.
    """

    sets: dict[str, Samples]
    note: str = ""
    pooled: dict[str, set[str]] = field(default_factory=dict)

    def for_known(self, classes: Classes) -> "Benchmark":
        """Renumber a benchmark that was read with the data's labels."""
        sets = {name: each.labelled(classes.to_known(each.labels)) for name, each in self.sets.items()}
        pooled = {name: set(each.ids[(each.labels >= 0) & (sets[name].labels < 0)]) for name, each in self.sets.items()}
        return Benchmark(sets, self.note, pooled)

    def is_unseen(self, name: str) -> Array:
        """Which of a set's images are of nothing that the training data shows."""
        samples = self.sets[name]
        pooled = self.pooled.get(name, set())
        is_other_set = name != next(iter(self.sets))
        return np.where(samples.labels < 0, [is_other_set and each not in pooled for each in samples.ids], False)

    def sampled(self, count: int) -> "Benchmark":
        """At most `count` images of each set, the same for every run with these classes."""
        chosen = {
            name: samples[stratified(samples.labels, count, generator(0, "sample", name))]
            for name, samples in self.sets.items()
        }
        return replace(self, sets=chosen, note=f"{self.note} A sample of at most {count:,} images a set.".strip())
