"""The settings as keywords of Python calls, and from such keywords to text that can be stored."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import torch
from torch import nn

from osal import registry
from osal.config import Options, Settings
from osal.core.learner import StrategyLike
from osal.core.recipe import DetectorLike, EncoderLike, LearnerLike
from osal.data import objects
from osal.models.module import Module

Source = str | Path | Any
Rule = Literal["accept", "f1", "auto"]
Entrant = StrategyLike | tuple[StrategyLike, LearnerLike]


class ModelKeywords(TypedDict, total=False):
    """How a model is made."""

    encoder: Annotated[EncoderLike, "A name, a timm model, a folder or an `nn.Module`. By default it suits the data."]
    image_size: Annotated[int, "The side in pixels of the images that the encoder sees."]
    bit_depth: Annotated[int, "How many bits of 16-bit images are in use. By default it is found from the data."]
    neck: Annotated[int, "The width of a ReLU layer under the classifier."]
    learner: Annotated[LearnerLike, "What trains the classifier: a name, `file.py:Class`, a class or an instance."]
    training: Annotated[Mapping[str, Any], 'How networks are trained, such as `{"epochs": 20}`.']
    detector: Annotated[DetectorLike, "What scores an image, given as a learner is. By default the learner's own."]
    threshold: Annotated[Rule, '"accept" keeps a share of the knowns, and "f1" balances precision and recall.']
    accept: Annotated[float, 'The share of knowns that the rule "accept" keeps. By default 0.95.']
    precision: Annotated[float, "Take the lowest threshold that is expected to reach this precision on the pool."]
    seed: Annotated[int, "Decides every random number. By default 0."]
    device: Annotated[str | torch.device, '"cpu", "cuda", "mps" or another of torch\'s. By default the best at hand.']


class BatchKeywords(TypedDict, total=False):
    """How a batch is chosen."""

    strategy: Annotated[StrategyLike, "What picks a batch: a name, `file.py:Class`, a class or an instance."]
    spot_checks: Annotated[float, "The share of a batch that checks the model's sure images, where knowns are rare."]
    defer_duplicates: Annotated[bool, "Ask about near-duplicates of an answered image only when nothing else is left."]


class TrainKeywords(ModelKeywords, total=False):
    """The keywords of `osal.train`."""

    data: Annotated[Source, "A source as for `--data`, `(array, labels)`, a torch Dataset, or a mapping of splits."]
    unlabeled: Annotated[Source, "More images for the pool, which are unknown unless a list says otherwise."]
    initial: Annotated[int | Literal["all"], "The labels of each known class at the start."]
    known: Annotated[int, "How many classes are known. The seed draws them."]
    known_classes: Annotated[str | Sequence[str | int], "The known classes by name or number, in place of `known`."]
    unknown_share: Annotated[float, "Thin the pool until this share of it is unknown."]
    pool_size: Annotated[int, "Use only this many training images."]
    separate_copies: Annotated[bool, "Keep copies of a test image out of the pool. By default true."]
    finetune: Annotated[bool, "Train a pretrained encoder along with the classifier, in place of freezing it."]
    aux_encoder: Annotated[EncoderLike, "A frozen encoder for methods that need one beside a trainable encoder."]
    aux_image_size: Annotated[int, "The side in pixels of the images that `aux_encoder` sees."]
    source_size: Annotated[int, "Bring every image to this side first, so that its resolution gives nothing away."]
    holdout: Annotated[float, "The share of labels that `train` keeps out to set the threshold, if that makes 300."]
    benchmark: Annotated[str | Path, "A folder of SC-OOD lists or a YAML map, on which the last model is scored."]
    eval: Annotated[Literal["test", "validation"], '"validation" measures on images that are held out of the pool.']
    threads: Annotated[int, "How many threads torch uses."]


class RunKeywords(BatchKeywords, TrainKeywords, total=False):
    """The keywords of `osal.run`."""

    budget: Annotated[int, "The labels bought each round. By default 100."]
    rounds: Annotated[int, "How many rounds. By default 5."]


class CompareKeywords(RunKeywords, total=False):
    """The keywords of `osal.compare`."""

    strategies: Annotated[str | Sequence[Entrant], "The strategies. A pair, or `a+b`, gives one its own learner."]
    seeds: Annotated[int, "How many seeds, counting up from `seed`. By default 5."]
    budgets: Annotated[Sequence[int], "Several budgets, each of which gets a ranking."]
    known_shares: Annotated[Sequence[float], "Several known shares of the pool, each of which gets a ranking."]
    limits: Annotated[bool, "Also run the two limits that see the true labels. By default true."]


def source_of(data: Any) -> str:
    """A path as it is. Anything else is copied into the cache, and goes by its path there."""
    return os.fspath(data) if isinstance(data, str | os.PathLike) else objects.keep(data)


def as_text(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords, with a name in place of each Python object, by which other processes and later commands find it."""
    named = dict(keywords)
    for name in ("data", "unlabeled"):
        if keywords.get(name) is not None:
            named[name] = source_of(keywords[name])
    for name, size in (("encoder", "image_size"), ("aux_encoder", "aux_image_size")):
        if isinstance(keywords.get(name), nn.Module):
            module = Module.around(keywords[name], Settings.parse({"image_size": keywords.get(size)}).image_size)
            module.keep()
            named[name] = module.name
    classes = keywords.get("known_classes")
    if isinstance(classes, Iterable) and not isinstance(classes, str | bytes | Mapping):
        named["known_classes"] = [_class_name(each) for each in classes]
    for kind in registry.USERS_KINDS:
        if isinstance(keywords.get(kind), type | Options):
            named[kind] = registry.storable(kind, keywords[kind]).model_dump()
    return named


def _class_name(label: Any) -> Any:
    """A whole number as text, which is how an array's classes are named. The settings refuse what else is no text."""
    value = label.tolist() if hasattr(label, "tolist") else label
    is_whole = type(value) is int or (isinstance(value, float) and value.is_integer())
    return str(int(value)) if is_whole else value
