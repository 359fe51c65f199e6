"""A project's images as learners and strategies take them."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from importlib import metadata

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from osal.conventions import UNLABELLED, Array, generator, label_numbers, read_only
from osal.data.cache import Cache
from osal.errors import OsalError
from osal.learners.geometry import PoolGeometry
from osal.learners.task import Task
from osal.project.answers import AnswerLog, Question
from osal.project.folder import Project
from osal.utils.neighbors import neighbours

NEIGHBOURS = 20
NEAR_COPY = 0.1  # a squared distance between unit features


class ProjectPool:
    """A position for each distinct image that is there, or that has an answer.

    `digests` has their keys, in order, and `files` the key for each id.
    """

    def __init__(self, project: Project, log: AnswerLog) -> None:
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
        vectors |= {key: embedded[self.ready[name].digest] for key, name in names.items()}
        if not vectors:
            raise OsalError(f"no image of {project.folder} is embedded yet; `osal embed` does that")
        self.digests = sorted(vectors)
        self.positions = {digest: position for position, digest in enumerate(self.digests)}
        self.ids = [names.get(digest) or log.latest[digest].id for digest in self.digests]
        self.is_present = np.array([digest in names for digest in self.digests])
        values = np.frombuffer(bytearray().join(vectors[key] for key in self.digests), "<f4")
        self.inputs = torch.from_numpy(values.reshape(len(vectors), -1)).to(project.setup.device)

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

    def task(self, log: AnswerLog, labels: Array, *purpose: str | int) -> Task:
        settings, blueprint = self.project.settings, self.project.setup.blueprint(self.inputs.shape[1])
        problem = self.inputs, read_only(labels), len(log.classes)
        return Task(*problem, blueprint, settings.training, generator(settings.seed, *purpose), geometry=self.geometry)

    def candidates(self, log: AnswerLog) -> Array:
        """One image of each burst of which none has been answered or is out. A skip bars only the image itself."""
        skipped = {digest for digest, each in log.latest.items() if each.answer == "skip"}
        asked = self.rows(log.latest.keys() - skipped | log.out().keys() | log.audited)
        is_free = self.is_present & ~np.isin(self.near_duplicates, self.near_duplicates[asked])
        is_free[self.rows(skipped)] = False
        free = np.flatnonzero(is_free)
        return np.sort(free[np.unique(self.near_duplicates[free], return_index=True)[1]])

    def unit(self, embeddings: Tensor) -> Tensor:
        return functional.normalize(embeddings.to(self.inputs.device) - self.inputs.mean(0))

    @cached_property
    def geometry(self) -> PoolGeometry:
        geometry = PoolGeometry(self.inputs, generator(self.project.settings.seed, "atlas"))
        points, geometry.regions = self._kept(b"atlas", lambda: (geometry.points.numpy(), geometry.regions))
        geometry.points = torch.from_numpy(points)
        return geometry

    @cached_property
    def near_duplicates(self) -> Array:
        """A number for each image, which its near-copies share."""
        return self._kept(b"bursts", lambda: [self._find_near_duplicates()])[0]

    def _kept(self, name: bytes, work: Callable[[], Sequence[Array]]) -> Sequence[Array]:
        """What depends on the images alone is worked out by one command for all later ones."""
        version = hashlib.sha256(f"{metadata.version('osal')} {self.project.settings.seed}".encode())
        version.update(self.inputs.cpu().numpy().data)
        return Cache("pools").arrays(name + os.fsencode(self.project.folder.resolve()), version.digest(), work)

    def _find_near_duplicates(self) -> Array:
        points = self.unit(self.inputs).cpu().numpy()
        squared, rows = neighbours(points, NEIGHBOURS, generator(self.project.settings.seed, "bursts"))
        # Where all images are alike to the encoder, a near-copy has to be all the nearer.
        limit = min(NEAR_COPY, 0.15 * float(np.median(squared[:, min(NEIGHBOURS - 1, len(points) // 8)])))
        # Each image joins a leader that is itself near, so that a slow pan does not chain unlike frames together.
        leaders = np.full(len(points), -1)
        for row in np.flatnonzero((squared < limit).sum(1) > 1):
            near = leaders[rows[row, squared[row] < limit]]
            near = near[(near >= 0) & (((points[near] - points[row]) ** 2).sum(1) < limit)]
            leaders[row] = near[0] if len(near) else row
        return np.where(leaders < 0, np.arange(len(points)), leaders)
