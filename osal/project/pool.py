"""A project's images as the core's pool, each with its id and its key."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

import osal
from osal.conventions import UNLABELLED, Array, label_numbers
from osal.core.pool import Pool
from osal.errors import OsalError
from osal.learners.geometry import PoolGeometry
from osal.project.answers import AnswerLog, Question
from osal.project.folder import ProjectFolder
from osal.storage.cache import Cache


@dataclass(frozen=True, eq=False, kw_only=True)
class CachedPool(Pool):
    """What depends on the images alone is worked out by one command, and kept in the cache for all later ones."""

    folder: Path

    @cached_property
    def geometry(self) -> PoolGeometry:
        geometry = self.new_geometry()
        points, geometry.regions = self._kept(b"atlas", lambda: (geometry.points.numpy(), geometry.regions))
        geometry.points = torch.from_numpy(points)
        return geometry

    @cached_property
    def near_duplicates(self) -> Array:
        return self._kept(b"bursts", lambda: [self.find_near_duplicates()])[0]

    def _kept(self, name: bytes, work: Callable[[], Sequence[Array]]) -> Sequence[Array]:
        return Cache("pools").arrays(name + os.fsencode(self.folder.resolve()), self._version, work)

    @cached_property
    def _version(self) -> bytes:
        version = hashlib.sha256(f"{osal.__version__} {self.seed}".encode())
        version.update(self.inputs.cpu().numpy().data)
        return version.digest()


class ProjectPool:
    """A position for each distinct image that is there, or that has an answer.

    Images stand in the order in which they were embedded, which is the shuffle of a run with the same seed, and which
    renaming files does not change. `keys` has their keys, and `files` the key for each id.
    """

    def __init__(self, project: ProjectFolder, log: AnswerLog) -> None:
        self.project = project
        self.ready = project.ready()
        self.files = {name: file.key for name, file in self.ready.items()}
        # Of several files with one picture, the one that was met first stands for it, or else the first by name.
        names = {key: name for name, key in reversed(self.files.items())}
        names |= {file.key: name for name, file in reversed(self.ready.items()) if file.key == file.digest}
        absent = log.latest.keys() - names.keys()
        with project.store() as store:
            kept = store.embeddings.get(list(absent))
            is_sorted = store.facts().get("sorted_pool", False)
        vectors = project.catalogue.embeddings.get()
        # An image that is there has the embedding of its file, and one that has gone has that of its key.
        digests = {key: key for key in absent if key in vectors or key in kept}
        digests |= {key: self.ready[name].digest for key, name in names.items()}
        if not digests:
            raise OsalError(f"no image of {project.folder} is embedded yet; `osal embed` does that")
        in_order = [] if is_sorted else [key for key in vectors if key in digests]
        self.keys = in_order + sorted(digests.keys() - in_order)
        self.positions = {key: position for position, key in enumerate(self.keys)}
        self.ids = [names.get(key) or log.latest[key].id for key in self.keys]
        self.is_present = np.array([key in names for key in self.keys])
        vectors.update(kept)
        inputs = torch.from_numpy(vectors.stacked([digests[key] for key in self.keys])).to(project.recipe.device)
        self.images = CachedPool(inputs, project.recipe.seed, folder=project.folder)

    def rows(self, keys: Iterable[bytes]) -> Array:
        return np.array([self.positions[key] for key in keys if key in self.positions], np.int64)

    def shows(self, key: bytes) -> bool:
        return key in self.positions and bool(self.is_present[self.positions[key]])

    def question(self, row: int, suggestion: str | None = None) -> Question:
        return Question(self.ids[row], self.keys[row], suggestion)

    def labels(self, log: AnswerLog) -> Array:
        """What may be trained on: every answer but the audits'."""
        label_of = label_numbers(log.classes)
        labels = np.full(len(self.keys), UNLABELLED)
        for key in (log.latest.keys() - log.audited) & self.positions.keys():
            labels[self.positions[key]] = label_of[log.answer(key)]
        return labels
