"""Every method by name. Nothing is imported until it is asked for."""

import importlib
import inspect
import json
from collections.abc import Set
from enum import Enum
from importlib import metadata
from typing import Any, ClassVar, Literal, SupportsIndex

from osal import plugins
from osal.config import Choice, Options
from osal.errors import OsalError, Unmet, first_line, naming, not_among

Kind = Literal["strategy", "learner", "detector", "encoder", "reader"]
USERS_KINDS: tuple[Kind, ...] = ("strategy", "learner", "detector")  # the kinds that users can add to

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
        "openmargin": "open_margin.OpenMargin",
        "badge": "badge.Badge",
        "coreset": "coreset.CoreSet",
        "typiclust": "typiclust.TypiClust",
        "probcover": "probcover.ProbCover",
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

    kind: ClassVar[Kind | None] = None
    needs: ClassVar[Set[Need]] = frozenset()

    @classmethod
    def summary(cls) -> str:
        """The first line of the docstring."""
        return inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]

    def requirements(self) -> Set[Need]:
        """`needs`, unless they depend on the options."""
        return self.needs

    def require(self, name: str, provided: Set[Need]) -> None:
        """Refuse a model that lacks something this method needs. `name` names the method in the message."""
        missing = self.requirements() - provided
        for need in reversed(Need):
            if need in missing:
                raise Unmet(f"{name} needs {need.value}")

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """A class from a user's file has no module that pickle could import, so it goes along whole."""
        if type(self).__module__ != plugins.MODULE_NAME:
            return super().__reduce_ex__(protocol)
        return plugins.blank_instance, (plugins.pickled(type(self)),), self.__getstate__()


def names(kind: Kind) -> list[str]:
    """The built-in methods of a kind, and then those that other packages register as entry points."""
    installed = metadata.entry_points(group=PACKAGES[kind]).names if kind in USERS_KINDS else set()
    return [*METHODS[kind], *sorted(installed - METHODS[kind].keys())]


def lookup(kind: Kind, name: str) -> Any:
    """The class that a name stands for: a built-in one, an entry point, `file.py:Class`, or one given in Python."""
    if name in METHODS[kind]:
        module, _, attribute = METHODS[kind][name].rpartition(".")
        return getattr(importlib.import_module(f"{PACKAGES[kind]}.{module}"), attribute)
    choice = Choice(name=name)
    if kind in USERS_KINDS and choice.file:
        return _only(kind, choice, methods_in(choice, kind))
    if kind in USERS_KINDS and choice.key:
        return _require_kind(kind, plugins.kept(choice.key, f"the {kind} {choice}"))
    if name not in names(kind):
        raise not_among(kind, name, names(kind))
    with naming(f"the {kind} {name}", Exception):
        return _require_kind(kind, metadata.entry_points(group=PACKAGES[kind])[name].load())


def create(kind: Kind, method: object) -> Any:
    """A method with its options, from a name, a `Choice`, a class or an instance."""
    choice = Choice.parse(method, kind)
    if isinstance(choice.given, Method):
        _require_kind(kind, type(choice.given))
        return choice.given
    cls = _require_kind(kind, choice.given) if choice.given else lookup(kind, choice.name)
    return cls.parse(choice.options, prefix=f"{kind}.")


def storable(kind: Kind, method: object) -> Choice:
    """A choice of plain text that means the same method in another process and another working directory."""
    choice = Choice.parse(method, kind)
    if choice.file:
        name = str(choice.file.absolute()) + (f":{choice.class_name}" if choice.class_name else "")
        return Choice(name=name, **choice.options)
    if not choice.given:
        return choice
    cls = type(create(kind, choice))
    built_in = {f"{PACKAGES[kind]}.{place}": name for name, place in METHODS[kind].items()}
    name = built_in.get(f"{cls.__module__}.{cls.__qualname__}") or f"{cls.__name__}@{plugins.keep(cls)}"
    with naming(f"the options of {cls.__name__} cannot be stored", TypeError):
        return Choice(name=name, **json.loads(json.dumps(choice.options)))


def methods_in(choice: Choice, what: str) -> list[type[Method]]:
    """The methods that a file defines, or the one that the choice names in it."""
    assert choice.file
    try:
        classes = plugins.classes_in(choice.file)
    except Exception as error:  # whatever the file raises
        raise OsalError(f"cannot load the {what} {choice.file}: {first_line(error)}") from None
    if not choice.class_name:
        return [cls for cls in classes if issubclass(cls, Method) and not inspect.isabstract(cls)]
    by_name = {cls.__name__: cls for cls in classes}
    if choice.class_name not in by_name:
        raise not_among(f"class in {choice.file}", choice.class_name, by_name)
    return [by_name[choice.class_name]]


def _only(kind: Kind, choice: Choice, classes: list[type[Method]]) -> type[Method]:
    if choice.class_name:
        return _require_kind(kind, classes[0])
    found = [cls for cls in classes if cls.kind == kind]
    if not found:
        raise OsalError(f"{choice.file} defines no {kind}: expected a complete subclass of {_base(kind)}")
    if len(found) > 1:
        example = f"{choice.file}:{found[-1].__name__}"
        raise OsalError(f"{choice.file} defines {len(found)} subclasses of {_base(kind)}; name one, as in {example}")
    return found[0]


def _require_kind(kind: Kind, cls: object) -> type[Method]:
    name = getattr(cls, "__name__", repr(cls))
    if not (isinstance(cls, type) and issubclass(cls, Method) and cls.kind == kind):
        raise OsalError(f"{name} is no {kind}: expected a subclass of {_base(kind)}")
    if inspect.isabstract(cls):
        raise OsalError(f"the {kind} {name} lacks the method {min(cls.__abstractmethods__)}")
    return cls


def _base(kind: Kind) -> str:
    return f"{PACKAGES[kind]}.{kind.capitalize()}"
