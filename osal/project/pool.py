"""A project's images as the core's pool, each with its id and its key."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

import numpy as np
import torch

from osal.conventions import UNLABELLED, Array, label_numbers
from osal.core.pool import Pool
from osal.data.cache import Cache
from osal.errors import OsalError
from osal.learners.geometry import PoolGeometry
from osal.project.answers import AnswerLog, Question
from osal.project.folder import ProjectFolder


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
        version = hashlib.sha256(f"{metadata.version('osal')} {self.seed}".encode())
        version.update(self.inputs.cpu().numpy().data)
        return version.digest()


class ProjectPool:
    """A position for each distinct image that is there, or that has an answer.

    Images stand in the order in which they were embedded, which is the shuffle of a run with the same seed, and which
    renaming files does not change. `digests` has their keys, and `files` the key for each id.
    """

    def __init__(self, project: ProjectFolder, log: AnswerLog) -> None:
        self.project = project
        self.ready = project.ready()
        self.files = {name: file.key for name, file in self.ready.items()}
        # Of several files with one picture, the one that was met first stands for it, or else the first by name.
        names = {key: name for name, key in reversed(self.files.items())}
        names |= {file.key: name for name, file in reversed(self.ready.items()) if file.key == file.digest}
        embedded = project.catalogue.vectors()
        absent = log.latest.keys() - names.keys()
        vectors = {key: embedded[key] for key in absent if key in embedded}
        with project.store() as store:
            vectors |= store.embeddings(absent)
            is_sorted = store.facts().get("sorted_pool", False)
        vectors |= {key: embedded[self.ready[name].digest] for key, name in names.items()}
        if not vectors:
            raise OsalError(f"no image of {project.folder} is embedded yet; `osal embed` does that")
        in_order = [] if is_sorted else [key for key in embedded if key in vectors]
        self.digests = in_order + sorted(vectors.keys() - in_order)
        self.positions = {digest: position for position, digest in enumerate(self.digests)}
        self.ids = [names.get(digest) or log.latest[digest].id for digest in self.digests]
        self.is_present = np.array([digest in names for digest in self.digests])
        values = np.frombuffer(bytearray().join(vectors[key] for key in self.digests), "<f4")
        inputs = torch.from_numpy(values.reshape(len(vectors), -1)).to(project.recipe.device)
        self.images = CachedPool(inputs, project.recipe.seed, folder=project.folder)

    def rows(self, digests: Iterable[bytes]) -> Array:
        return np.array([self.positions[digest] for digest in digests if digest in self.positions], np.int64)

    def shows(self, digest: bytes) -> bool:
        return digest in self.positions and bool(self.is_present[self.positions[digest]])

    def question(self, row: int, suggestion: str | None = None) -> Question:
        return Question(self.ids[row], self.digests[row], suggestion)

    def labels(self, log: AnswerLog) -> Array:
        """What may be trained on: every answer but the audits'."""
        label_of = label_numbers(log.classes)
        labels = np.full(len(self.digests), UNLABELLED)
        for digest in (log.latest.keys() - log.audited) & self.positions.keys():
            labels[self.positions[digest]] = label_of[log.answer(digest)]
        return labels
