"""Every method by name. Nothing is imported until it is asked for."""

import importlib
import inspect
import runpy
from collections.abc import Set
from enum import Enum
from importlib import metadata
from pathlib import Path
from typing import Any, ClassVar, Literal

from osal.config import Choice, Options
from osal.errors import OsalError, first_line, not_among

Kind = Literal["strategy", "learner", "detector", "encoder", "reader"]

PACKAGES: dict[Kind, str] = {
    "strategy": "osal.strategies",
    "learner": "osal.learners",
    "detector": "osal.detectors",
    "encoder": "osal.models",
    "reader": "osal.data.readers",
}

METHODS: dict[Kind, dict[str, str]] = {
    "strategy": {
        "scout": "scout.Scout",
        "pal": "pal.Pal",
        "pal-paper": "pal_paper.PalPaper",
        "lfosa": "lfosa.Lfosa",
        "eoal": "eoal.Eoal",
        "bual": "bual.Bual",
        "eaoa": "eaoa.Eaoa",
        "e2oal": "e2oal.E2oal",
        "mqnet": "mqnet.MetaQueryNet",
        "neat": "neat.Neat",
        "random": "random.Random",
        "leastconfidence": "least_confidence.LeastConfidence",
        "entropy": "entropy.Entropy",
        "margin": "margin.Margin",
        "badge": "badge.Badge",
        "coreset": "coreset.CoreSet",
        "typiclust": "typiclust.TypiClust",
        "maxherding": "herding.MaxHerding",
        "uherding": "herding.UncertaintyHerding",
        "dropquery": "dropquery.DropQuery",
    },
    "learner": {
        "plain": "plain.Plain",
        "selftrain": "selftrain.SelfTrain",
        "oe": "oe.OutlierExposure",
        "udg": "udg.Udg",
        "proser": "proser.Proser",
        "godin": "godin.GeneralizedOdin",
        "ova": "ova.WithOneVsAll",
        "e2oal": "e2oal.ProxyClasses",
    },
    "detector": {
        "msp": "msp.MaxSoftmax",
        "maxlogit": "maxlogit.MaxLogit",
        "energy": "energy.Energy",
        "odin": "odin.Odin",
        "godin": "godin.GeneralizedOdinScore",
        "react": "react.ReAct",
        "dice": "dice.Dice",
        "dice-react": "dice.DiceReAct",
        "ash-p": "ash.AshP",
        "ash-b": "ash.AshB",
        "ash-s": "ash.AshS",
        "proser": "proser.DummyMargin",
        "ova": "ova.OneVsAllScore",
        "knownmass": "known_mass.KnownMass",
        "knn": "adapter.Knn",
        "mahalanobis": "adapter.Mahalanobis",
        "mahalanobis-relative": "adapter.RelativeMahalanobis",
        "vim": "adapter.Vim",
        "pytorch-ood": "adapter.PytorchOod",
    },
    "encoder": {
        "dinov2": "pretrained.DinoV2",
        "timm": "pretrained.Pretrained",
        "module": "module.Module",
        "embeddings": "embeddings.Embeddings",
        "convnet": "convnet.ConvNet",
        "resnet18-cifar": "resnet.CifarResNet18",
        "resnet50-cifar": "resnet.CifarResNet50",
        "wrn-28-2": "wide_resnet.WideResNet",
    },
    # A source goes to the first reader that accepts it.
    "reader": {
        "glyphs": "glyphs.Glyphs",
        "torchvision": "downloads.Downloads",
        "npz": "npz.Npz",
        "npy": "npz.Npy",
        "csv": "table.PathTable",
        "parquet": "parquet.Parquet",
        "list": "lists.ImageList",
        "idx": "idx.Idx",
        "folder": "folders.Folders",
    },
}


class Need(Enum):
    """What a method can require of the model. The value tells a user how to provide it."""

    PIXELS = "pixels to take a gradient, and this data holds only embeddings; add :step=0 to do without"
    FROZEN_FEATURES = "a frozen encoder's features; add --aux-encoder dinov2"
    HIDDEN_LAYER = "a ReLU layer under the classifier, as frozen features are signed; train with --set neck=256"
    LINEAR_CLASSIFIER = "a linear classifier, which the godin learner replaces"
    CONVEX = "a frozen encoder, and no neck"
    REGIONS = "a model trained with --learner selftrain"
    DIVISOR = "a model trained with --learner godin"
    DUMMIES = "a model trained with --learner proser"
    ONE_VS_ALL = "a model trained with --learner ova"


class Method(Options):
    """A named method. Its fields are its options; its docstring gives the formula, the paper and our departures."""

    needs: ClassVar[Set[Need]] = frozenset()

    @classmethod
    def summary(cls) -> str:
        return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]

    def requirements(self) -> Set[Need]:
        """`needs`, unless they depend on the options."""
        return self.needs

    def require(self, name: str, provided: Set[Need]) -> None:
        missing = self.requirements() - provided
        for need in reversed(Need):
            if need in missing:
                raise OsalError(f"{name} needs {need.value}")


def names(kind: Kind) -> list[str]:
    installed = metadata.entry_points(group=PACKAGES[kind]).names if kind == "strategy" else set()
    return [*METHODS[kind], *sorted(installed - METHODS[kind].keys())]


def lookup(kind: Kind, name: str) -> Any:
    """The class registered as `name`. A strategy may also be a Python file, or another package's entry point."""
    if kind == "strategy" and name.endswith(".py"):
        return _strategy_in(Path(name))
    if name not in METHODS[kind]:
        if name not in names(kind):
            raise not_among(kind, name, names(kind))
        return metadata.entry_points(group=PACKAGES[kind])[name].load()
    module, _, attribute = METHODS[kind][name].rpartition(".")
    return getattr(importlib.import_module(f"{PACKAGES[kind]}.{module}"), attribute)


def create(kind: Kind, choice: Choice | str) -> Any:
    choice = Choice.model_validate(choice)
    return lookup(kind, choice.name).parse(choice.options, prefix=f"{kind}.")


def _strategy_in(path: Path) -> type[Method]:
    try:
        defined = runpy.run_path(str(path), run_name="user_strategy").values()
    except Exception as error:  # whatever the file raises
        raise OsalError(f"cannot load the strategy {path}: {first_line(error)}") from None
    own = [item for item in defined if inspect.isclass(item) and item.__module__ == "user_strategy"]
    found = [item for item in own if issubclass(item, Method) and not inspect.isabstract(item)]
    if len(found) != 1:
        raise OsalError(f"{path} must define exactly one Strategy with a select method, not {len(found)}")
    return found[0]
