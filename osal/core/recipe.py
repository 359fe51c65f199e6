"""From settings to the objects that make a model, with everything checked before any long work."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from osal import registry
from osal.config import Choice, ModelSettings, Training
from osal.data.depth import find_bit_depth, has_deep_images
from osal.data.images import SMALL, thumbnail_size
from osal.data.pixels import FULL_DEPTH
from osal.data.samples import Samples
from osal.detectors.base import Detector
from osal.errors import OsalError
from osal.learners.task import Learner
from osal.models.blueprint import Blueprint
from osal.models.devices import pick_device
from osal.models.embedder import Embedder
from osal.models.encoder import Encoder, Frozen, Preprocessor, find_encoder, locate_encoder
from osal.models.finetuning import FineTuned
from osal.models.model import Model
from osal.models.module import Module
from osal.models.pretrained import Pretrained
from osal.registry import Need

S = TypeVar("S", bound=ModelSettings)

LearnerLike = str | type[Learner] | Learner
DetectorLike = str | type[Detector] | Detector
EncoderLike = str | Path | nn.Module


@dataclass(frozen=True)
class ThresholdRule:
    """How a model's threshold is set; the fields are the settings `threshold`, `accept`, `precision` and `holdout`."""

    name: str
    accept: float
    precision: float | None
    holdout: float


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a model is made. It keeps the settings that it came from only to open encoders and to be saved.

    `expected_weights` is the digest that the encoder's weights must have, if a stored model began with them. Embeddings
    of image files are always cached, and those of arrays only if `caches_arrays` is set.
    """

    _settings: ModelSettings
    encoder: Encoder
    learner: Learner
    detector: Detector
    training: Training
    neck: int
    rule: ThresholdRule
    seed: int
    device: torch.device
    expected_weights: str | None = None
    caches_arrays: bool = True

    @classmethod
    def of(cls, settings: ModelSettings, module: Module | None = None, **fields: Any) -> Self:
        """From resolved settings. `module` is the encoder, if it was given in Python and is not in the cache."""
        recipe = cls(
            settings,
            _encoder(settings, module),
            registry.create("learner", settings.learner),
            registry.create("detector", settings.detector),
            settings.training,
            settings.neck or 0,
            ThresholdRule(settings.threshold, settings.accept, settings.precision, settings.holdout),
            settings.seed,
            pick_device(settings.device),
            **fields,
        )
        recipe.learner.require(f"the learner {Choice(name=settings.learner.name)}", recipe.provides)
        recipe.detector.require(f"the detector {settings.detector}", recipe.provides)
        return recipe

    @classmethod
    def stored(cls, values: Mapping[str, Any], encoder_weights: str, overrides: Mapping[str, Any]) -> Self:
        """From the settings of a run, a project or a saved model. `overrides` may hold objects in place of names."""
        keywords = {name: value for name, value in values.items() if name in ModelSettings.model_fields}
        keywords |= {name: value for name, value in overrides.items() if value is not None}
        settings, module = _parse(ModelSettings, keywords)
        for kind in ("learner", "detector"):
            if isinstance(overrides.get(kind), type):  # a class takes the stored options
                instance = overrides[kind].parse(Choice.parse(values[kind], kind).options)
                settings = settings.model_copy(update={kind: Choice.parse(instance, kind)})
        return cls.of(settings, module, expected_weights=encoder_weights)

    @property
    def is_frozen(self) -> bool:
        """Whether training leaves the encoder as it is."""
        return isinstance(self.encoder, Frozen)

    @property
    def takes_embeddings(self) -> bool:
        """Whether the data holds embeddings, and no images."""
        return Need.PIXELS not in self.encoder.provides

    @property
    def provides(self) -> Set[Need]:
        """All that a strategy or a detector can require of this model."""
        optional = {
            Need.HIDDEN_LAYER: self.neck,
            Need.FROZEN_FEATURES: self._settings.aux_encoder,
            Need.CONVEX: self.is_frozen and not self.neck,
        }
        chosen = {need for need, given in optional.items() if given}
        return {*self.encoder.provides, *self.learner.provides, *chosen}

    def method(self, kind: registry.Kind, choice: Choice) -> Any:
        """A strategy or a detector, if the model has what it needs."""
        method = registry.create(kind, choice)
        method.require(f"the {kind} {choice}", self.provides)
        return method

    def with_detector(self, detector: Detector) -> Self:
        """The same recipe with another detector."""
        if detector == self.detector:
            return self
        settings = self._settings.model_copy(update={"detector": Choice.parse(detector, "detector")})
        return replace(self, _settings=settings, detector=detector)

    def blueprint(self, input_width: int) -> Blueprint:
        """What a learner builds its network from. `input_width` is the width of embeddings, or the channels."""
        return Blueprint(self.encoder, input_width, self.neck)

    def restore(self, input_width: int, n_classes: int, weights: dict[str, Tensor]) -> Model:
        """A network with stored weights."""
        with torch.random.fork_rng(devices=[]):  # new layers draw weights, which must not move the host's seed
            return self.learner.restore(self.blueprint(input_width), n_classes, weights, self.device)

    @cached_property
    def preprocessor(self) -> Preprocessor:
        """It is opened when it is first needed, as that may take a download."""
        preprocessor = self._open(self.encoder, self._settings.image_size or 0)
        if self.expected_weights not in (None, preprocessor.weights_digest):
            raise OsalError(f"the weights of {self._settings.encoder} are not those that the model began with")
        return preprocessor

    @cached_property
    def aux_preprocessor(self) -> Preprocessor | None:
        """The auxiliary encoder's preprocessor, if there is one."""
        settings = self._settings
        if not settings.aux_encoder:
            return None
        encoder = find_encoder(settings.aux_encoder)
        if not isinstance(encoder, Pretrained) or self.takes_embeddings:
            raise OsalError(f"aux_encoder = {settings.aux_encoder}: it takes a pretrained encoder, and images")
        # A run that stores no size for it was made at the default.
        return self._open(encoder, settings.aux_image_size or encoder.default_size(settings.source_size or 0))

    @property
    def preprocessors(self) -> list[Preprocessor]:
        """The encoder's, and the auxiliary encoder's if there is one."""
        return [each for each in (self.preprocessor, self.aux_preprocessor) if each]

    @property
    def detector_name(self) -> str:
        """The detector with its options, as tables name it."""
        return str(self._settings.detector)

    def keywords(self) -> dict[str, Any]:
        """The settings, as a caller would give them to make this recipe again."""
        keywords = self._settings.model_dump() | {"learner": self.learner, "detector": self.detector}
        for kind, choice in (("learner", self._settings.learner), ("detector", self._settings.detector)):
            if choice.name in registry.METHODS[kind]:  # type: ignore[index]
                keywords[kind] = str(choice)
        if self._module:
            keywords["encoder"] = self._module.load(self._settings.image_size or 0)
        return keywords

    def storable_settings(self) -> dict[str, Any]:
        """The settings as JSON values. What was given as an object goes into the cache."""
        if self._module:
            self._module.keep()
        learner = registry.storable("learner", self._settings.learner)
        detector = registry.storable("detector", self._settings.detector)
        settings = self._settings.model_copy(update={"learner": learner, "detector": detector})
        return settings.model_dump(include=set(ModelSettings.model_fields))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not isinstance(value, Preprocessor)}

    @property
    def _module(self) -> Module | None:
        encoder = self.encoder.pretrained if isinstance(self.encoder, FineTuned) else self.encoder
        return encoder if isinstance(encoder, Module) else None

    def _open(self, encoder: Encoder, size: int) -> Preprocessor:
        settings = self._settings
        preprocessor = encoder.open(size, settings.source_size or 0, self.device, settings.bit_depth or FULL_DEPTH)
        if isinstance(preprocessor, Embedder):
            preprocessor.caches_arrays = self.caches_arrays
        return preprocessor


def recipe_for(samples: Samples, kind: type[S], keywords: Mapping[str, Any]) -> tuple[S, Recipe]:
    """The resolved settings and the recipe for a model of these images in memory, from a caller's keywords."""
    settings, module = _parse(kind, {name: value for name, value in keywords.items() if value is not None})
    settings = resolve(settings, samples, "X", module)
    return settings, Recipe.of(settings, module, caches_arrays=False)


def resolve(settings: S, samples: Samples, source: str, module: Module | None = None) -> S:
    """Fill in what depends on the images and the encoder. `source` names the images in a message."""
    name = settings.encoder or _default_encoder(samples)
    if samples.embedded != (name == "embeddings"):
        content = "embeddings" if samples.embedded else "images"
        raise OsalError(f"{source} holds {content}, which the encoder {name} cannot take")
    source_size = settings.source_size
    if source_size is None and not samples.embedded:
        source_size = thumbnail_size(samples.items)
    image_size = _image_size(module or find_encoder(name), settings.image_size, source_size)
    bit_depth = settings.bit_depth
    if bit_depth is None and has_deep_images(samples.items):
        bit_depth = find_bit_depth(samples.items)
    images: dict[str, Any] = {
        "encoder": locate_encoder(name),
        "source_size": source_size,
        "image_size": image_size,
        "bit_depth": bit_depth or FULL_DEPTH,
    }
    if settings.aux_encoder:
        images["aux_encoder"] = locate_encoder(settings.aux_encoder)
        images["aux_image_size"] = _image_size(find_encoder(settings.aux_encoder), settings.aux_image_size, source_size)
    settings = settings.model_copy(update=images)
    return settings.model_copy(update=_methods(settings, _encoder(settings, module)))


def _methods(settings: ModelSettings, encoder: Encoder) -> dict[str, Any]:
    """The settings whose defaults come from the encoder and the learner."""
    choice = settings.learner
    if choice.name == "auto":
        is_convex = isinstance(encoder, Frozen) and not settings.neck
        choice = Choice(name="selftrain" if is_convex else "plain", **choice.options)
    learner = registry.create("learner", choice)
    detector = settings.detector
    if detector.name == "auto":
        default = Choice.parse(learner.detector or encoder.detector, "detector")
        detector = Choice(name=default.name, **default.options | detector.options) if detector.options else default
    neck = settings.neck
    if neck is None:
        neck = encoder.neck if Need.HIDDEN_LAYER in learner.needs else 0
    training = settings.training.over(encoder.default_training())
    return {"learner": choice, "detector": detector, "neck": neck, "training": training}


def _parse(kind: type[S], keywords: Mapping[str, Any]) -> tuple[S, Module | None]:
    network = keywords.get("encoder")
    if not isinstance(network, nn.Module):
        return kind.parse(keywords), None
    settings = kind.parse({**keywords, "encoder": None})
    module = Module.around(network, settings.image_size)
    return settings.model_copy(update={"encoder": module.name}), module


def _encoder(settings: ModelSettings, module: Module | None) -> Encoder:
    assert settings.encoder
    encoder = module or find_encoder(settings.encoder)
    if not settings.finetune:
        return encoder
    if not isinstance(encoder, Pretrained):
        raise OsalError(f"finetune needs a timm model or a torch module as the encoder, and not {settings.encoder}")
    assert settings.image_size
    return FineTuned(pretrained=encoder, size=settings.image_size)


def _default_encoder(samples: Samples) -> str:
    if samples.embedded:
        return "embeddings"
    is_small_grey = samples.items.ndim == 3 and max(samples.items.shape[1:]) <= SMALL
    return "convnet" if is_small_grey else "dinov2"


def _image_size(encoder: Encoder, given: int | None, source_size: int | None) -> int | None:
    size = given or encoder.default_size(source_size or 0)
    return encoder.fitting_size(size) if size else None
