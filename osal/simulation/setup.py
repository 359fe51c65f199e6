"""From settings to working parts, with everything checked before any long work."""

from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from osal import registry
from osal.config import Choice, Settings
from osal.data import readers
from osal.data.depth import find_bit_depth, has_deep_images
from osal.data.images import SMALL, thumbnail_size
from osal.data.pixels import FULL_DEPTH
from osal.data.samples import Samples
from osal.data.split import ADDED
from osal.detectors.base import Detector
from osal.errors import OsalError
from osal.evaluation.benchmarks import locate_benchmark
from osal.learners.task import Learner
from osal.models.blueprint import Blueprint
from osal.models.devices import pick_device
from osal.models.encoder import Encoder, Frozen, Preprocessor, find_encoder, locate_encoder
from osal.models.pretrained import Pretrained
from osal.registry import Need


@dataclass(frozen=True, eq=False)
class Setup:
    """The parts that make and use a model, from resolved settings."""

    settings: Settings
    encoder: Encoder
    learner: Learner
    device: torch.device

    @classmethod
    def of(cls, settings: Settings) -> "Setup":
        assert settings.encoder
        learner = registry.create("learner", settings.learner)
        setup = cls(settings, find_encoder(settings.encoder), learner, pick_device(settings.device))
        learner.require(f"the learner {settings.learner.name}", setup.provides)
        return setup

    @property
    def provides(self) -> Set[Need]:
        optional = {
            Need.HIDDEN_LAYER: self.settings.neck,
            Need.FROZEN_FEATURES: self.settings.aux_encoder,
            Need.CONVEX: isinstance(self.encoder, Frozen) and not self.settings.neck,
        }
        return {*self.encoder.provides, *self.learner.provides, *(need for need, given in optional.items() if given)}

    def method(self, kind: registry.Kind, choice: Any) -> Any:
        """A strategy or a detector, if the model has what it needs."""
        method = registry.create(kind, choice)
        method.require(f"the {kind} {choice}", self.provides)
        return method

    @property
    def detector(self) -> Detector:
        detector: Detector = self.method("detector", self.settings.detector)
        return detector

    def blueprint(self, input_width: int) -> Blueprint:
        return Blueprint(self.encoder, input_width, self.settings.neck or 0)

    def open_preprocessor(self) -> Preprocessor:
        return self._open(self.encoder, self.settings.image_size or 0)

    def open_preprocessors(self) -> list[Preprocessor]:
        """The encoder's, and the auxiliary encoder's if there is one."""
        if not self.settings.aux_encoder:
            return [self.open_preprocessor()]
        encoder = find_encoder(self.settings.aux_encoder)
        if not isinstance(encoder, Pretrained) or Need.PIXELS not in self.provides:
            raise OsalError(f"aux_encoder = {self.settings.aux_encoder}: it takes a pretrained encoder, and images")
        # A run that stores no size for it was made at the default.
        size = self.settings.aux_image_size or encoder.default_size(self.settings.source_size or 0)
        return [self.open_preprocessor(), self._open(encoder, size)]

    def _open(self, encoder: Encoder, size: int) -> Preprocessor:
        return encoder.open(size, self.settings.source_size or 0, self.device, self.settings.bit_depth or FULL_DEPTH)


def check_names(settings: Settings) -> None:
    """Refuse a misspelt method or option before any data is read."""
    registry.create("strategy", settings.strategy)
    registry.create("learner", settings.learner)
    if settings.detector.name != "auto":
        registry.create("detector", settings.detector)
    pick_device(settings.device)


def resolve(settings: Settings, pool: Samples) -> Settings:
    """Fill in what depends on the data, the encoder and the machine, and make paths absolute."""
    is_small_grey = pool.items.ndim == 3 and max(pool.items.shape[1:]) <= SMALL
    name = settings.encoder or ("embeddings" if pool.embedded else "convnet" if is_small_grey else "dinov2")
    encoder = find_encoder(name)
    if pool.embedded != (name == "embeddings"):
        content = "embeddings" if pool.embedded else "images"
        raise OsalError(f"{settings.data} holds {content}, which the encoder {name} cannot take")
    source_size = settings.source_size
    if source_size is None and not pool.embedded:
        source_size = thumbnail_size(pool[np.array([not name.startswith(ADDED) for name in pool.ids])].items)
    aux_encoder = find_encoder(settings.aux_encoder) if settings.aux_encoder else None
    wants_neck = Need.HIDDEN_LAYER in registry.lookup("learner", settings.learner.name).needs
    strategy = settings.strategy
    if strategy.name.endswith(".py"):
        strategy = strategy.model_copy(update={"name": str(Path(strategy.name).absolute())})
    resolved = {
        "strategy": strategy,
        "detector": _detector(settings, encoder),
        "benchmark": locate_benchmark(settings),
        "data": readers.locate(settings.data),
        "unlabeled": settings.unlabeled and readers.locate(settings.unlabeled),
        "encoder": locate_encoder(name),
        "aux_encoder": settings.aux_encoder and locate_encoder(settings.aux_encoder),
        "source_size": source_size,
        "image_size": _image_size(encoder, settings.image_size, source_size),
        "aux_image_size": aux_encoder and _image_size(aux_encoder, settings.aux_image_size, source_size),
        "bit_depth": settings.bit_depth or _bit_depth(settings, pool),
        "neck": (encoder.neck if wants_neck else 0) if settings.neck is None else settings.neck,
        "training": settings.training.over(encoder.training),
        "threads": settings.threads or torch.get_num_threads(),
    }
    return settings.model_copy(update=resolved)


def _image_size(encoder: Encoder, given: int | None, source_size: int | None) -> int | None:
    size = given or encoder.default_size(source_size or 0)
    return encoder.fitting_size(size) if size else None


def _bit_depth(settings: Settings, pool: Samples) -> int:
    """The whole source counts, so that the depth holds its test images and does not depend on the seed."""
    if not has_deep_images(pool.items):
        return FULL_DEPTH
    sources = filter(None, (settings.data, settings.unlabeled))
    return find_bit_depth(*(readers.read_all(source).items for source in sources))


def _detector(settings: Settings, encoder: Encoder) -> Choice:
    default = Choice.model_validate(registry.create("learner", settings.learner).detector or encoder.detector)
    if settings.detector.name != "auto":
        return settings.detector
    return Choice.model_validate(default.model_dump() | settings.detector.options)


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
