"""Typed settings: defaults, then a YAML file, then flags."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from osal.errors import OsalError, brief, not_among
from osal.utils.calls import device_name
from osal.utils.files import read_yaml

BATCH_SETTINGS = {"spot_checks", "defer_duplicates"}
EXPECTED_METHOD = "expected a name, a class or an instance"
FILE_AND_CLASS = re.compile(r"(?P<file>.+\.py)(:(?P<class>\w+))?")
KEPT_CLASS = re.compile(r"\w+@(?P<key>[0-9a-f]{32})")  # never a path: only a pickle that osal wrote is loaded


def comma_separated(value: Any) -> Any:
    """Text as the list of names between its commas. Anything else stays as it is."""
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


LARGEST_IMAGE_SIZE = 1024

Side = Annotated[int, Field(ge=8, le=LARGEST_IMAGE_SIZE)]
Share = Annotated[float, Field(ge=0, le=1)]
ProperShare = Annotated[float, Field(ge=0, lt=1)]
Location = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, Path) else value)]
Names = Annotated[list[str], BeforeValidator(comma_separated), Field(min_length=1)]


class Options(BaseModel):
    """Validated, immutable options whose errors are one line each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate the values, or raise an `OsalError` on the first fault, with `prefix` before the setting's name."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = prefix + ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise not_among("setting", name, cls._setting_names(prefix)) from None
            is_no_method = problem["type"] == "model_type" and problem["ctx"]["class_name"] == Choice.__name__
            cause = EXPECTED_METHOD if is_no_method else problem["msg"].lower()
            raise OsalError(f"{name} = {brief(problem['input'])}: {cause}") from None

    @classmethod
    def _setting_names(cls, prefix: str) -> list[str]:
        names: list[str] = []
        for name, field in cls.model_fields.items():
            nested = isinstance(field.default, Options)
            names += field.default._setting_names(f"{prefix}{name}.") if nested else [prefix + name]
        return names


class Choice(BaseModel):
    """A method's name and options: a mapping, `name:key=value:key=value`, a class or an instance.

    The name may also be `file.py`, `file.py:Class`, or `Class@KEY` for a class that is kept in the cache.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str
    _given: type | Options | None = None

    @classmethod
    def parse(cls, value: object, what: str) -> Self:
        """The choice that a value makes. `what`, such as "strategy", names it in the error."""
        try:
            return cls.model_validate(value)
        except ValidationError:
            raise OsalError(f"{what} = {brief(value)}: {EXPECTED_METHOD}") from None

    @model_validator(mode="wrap")
    @classmethod
    def _from_any(cls, value: Any, from_mapping: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(value, str | Path):
            name, *options = re.split(r":(?=[\w.]+=)", str(value).strip())
            return from_mapping({"name": name, **dict(option.split("=", 1) for option in options)})
        if isinstance(value, type):
            choice = from_mapping({"name": value.__name__})
        elif isinstance(value, Options):
            choice = from_mapping({**value.model_dump(exclude_unset=True), "name": type(value).__name__})
        else:
            return from_mapping(value)
        choice._given = value
        return choice

    @property
    def options(self) -> dict[str, Any]:
        """Everything that was given besides the name."""
        return dict(self.model_extra or {})

    @property
    def given(self) -> type | Options | None:
        """The class or the instance, if one was given in place of a name."""
        return self._given

    @property
    def file(self) -> Path | None:
        """The Python file, if the name is `file.py` or `file.py:Class`."""
        found = FILE_AND_CLASS.fullmatch(self.name)
        return Path(found["file"]) if found else None

    @property
    def class_name(self) -> str | None:
        """The class, if the name is `file.py:Class`."""
        found = FILE_AND_CLASS.fullmatch(self.name)
        return found["class"] if found else None

    @property
    def key(self) -> str | None:
        """The key in the cache, if the name is `Class@KEY`."""
        found = KEPT_CLASS.fullmatch(self.name)
        return found["key"] if found else None

    @property
    def stem(self) -> str:
        """A short name, for a folder."""
        return self.class_name or Path(self.name.partition("@")[0] if self.key else self.name).stem

    def __str__(self) -> str:
        """As a user would write it, but for a file's folder and a kept class's key."""
        name = self.name.partition("@")[0] if self.key else Path(self.name).name
        return ":".join([name, *(f"{key}={value}" for key, value in self.options.items())])


class Training(Options):
    """How networks are trained. What is left unset comes from the encoder."""

    epochs: PositiveInt = 30
    min_steps: PositiveInt = 200
    batch_size: Annotated[int, Field(ge=4)] = 64
    optimizer: Literal["adamw", "sgd"] = "adamw"
    nesterov: bool = True
    lr: PositiveFloat = 3e-3
    encoder_rate: NonNegativeFloat = 1.0
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["cosine", "constant", "halving", "steps"] = "cosine"
    halve_every: Annotated[float, Field(gt=0, le=1)] = 0.3
    shift: ProperShare = 0.125
    flip: bool = False
    dropout: ProperShare = 0.0
    balanced: bool = True
    moving_average: ProperShare = 0.0

    def over(self, defaults: "Training") -> "Training":
        """The fields that were set here, with those of `defaults` for the rest."""
        return Training(**defaults.model_dump() | self.model_dump(exclude_unset=True))


class ModelSettings(Options):
    """What decides a model; docs/settings.md explains each field."""

    encoder: Location | None = None
    finetune: bool = False
    aux_encoder: Location | None = None
    image_size: Side | None = None
    aux_image_size: Side | None = None
    source_size: NonNegativeInt | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    neck: NonNegativeInt | None = None
    learner: Choice = Choice(name="plain")
    training: Training = Training()

    detector: Choice = Choice(name="auto")
    threshold: Literal["accept", "f1", "auto"] = "accept"
    accept: Annotated[float, Field(gt=0, le=1)] = 0.95
    precision: Annotated[float, Field(gt=0, lt=1)] | None = None
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.1

    seed: NonNegativeInt = 0
    device: Annotated[str, BeforeValidator(device_name)] = "auto"


class QuerySettings(ModelSettings):
    """What decides a model and its batches."""

    strategy: Choice = Choice(name="scout")
    spot_checks: Share = 0.0
    defer_duplicates: bool = False


class Settings(QuerySettings):
    """Everything that decides a run."""

    budget: PositiveInt = 100
    rounds: NonNegativeInt = 5
    initial: NonNegativeInt | Literal["all"] = 5

    data: Location = "glyphs"
    unlabeled: Location | None = None
    known: PositiveInt | None = None
    known_classes: Names | None = None
    unknown_share: ProperShare | None = None
    pool_size: PositiveInt | None = None
    separate_copies: bool = True

    benchmark: Location | None = None
    eval: Literal["test", "validation"] = "test"
    threads: PositiveInt | None = None

    @property
    def strategy_label(self) -> str:
        """The strategy as `--strategies` gives it, with the settings that change its batches."""
        changed = self.model_dump(include=BATCH_SETTINGS, exclude_defaults=True)
        return ":".join([str(self.strategy), *(f"{name}={str(value).lower()}" for name, value in changed.items())])

    def to_yaml(self) -> str:
        """The text of a config file, without the settings that are None."""
        return yaml.safe_dump(self.model_dump(exclude_none=True), sort_keys=False, allow_unicode=True)


def named_configs() -> dict[str, Path]:
    """The papers' protocols."""
    package = Path(__file__).parent
    folder = package / "configs"  # where a wheel has them
    if not folder.is_dir():
        folder = package.with_name("configs")
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def read_config(config: str | Path | None) -> dict[str, Any]:
    """A YAML file, or a named config."""
    if not config:
        return {}
    path = Path(config) if Path(config).is_file() else named_configs().get(str(config), Path(config))
    if not path.exists():
        raise not_among("file or config", str(config), named_configs())
    values = json.loads(json.dumps(read_yaml(path)))  # as plain strings, without their lines
    return {key.replace("-", "_"): value for key, value in values.items()}


def load_settings(config: str | Path | None, overrides: Mapping[str, Any], **defaults: Any) -> Settings:
    """Settings from `defaults`, then a YAML file or a named config, then `overrides`. The later win."""
    return layered(defaults, read_config(config), overrides)


def layered(*layers: Mapping[str, Any]) -> Settings:
    """Settings from layers, of which the later override the earlier. A key may be dotted: `training.lr`."""
    values: dict[str, Any] = {}
    for layer in layers:
        given = {key.replace("-", "_"): value for key, value in layer.items() if value is not None}
        if {"known", "known_classes"} <= given.keys():
            raise OsalError("give either known or known_classes, not both")
        if {"known", "known_classes"} & given.keys():
            values |= {"known": None, "known_classes": None}
        for key in sorted(given, key=lambda key: "." in key):  # a method is named before its options are set
            _assign(values, key, given[key])
    return Settings.parse(values)


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    group, _, option = key.partition(".")
    default = Settings.model_fields[group].default if group in Settings.model_fields else None
    if not isinstance(default, Choice | Training):
        values[key] = value
        return
    if option:
        value = {option: value}
    elif isinstance(default, Choice) and not isinstance(value, Mapping):
        value = Choice.parse(value, key).model_dump()
    if not isinstance(value, Mapping):
        raise OsalError(f"{key} = {value!r}: expected a mapping of settings")
    earlier = values.get(group, default.model_dump(exclude_unset=True))
    another_method = value.get("name", earlier.get("name")) != earlier.get("name")
    values[group] = {**({} if another_method else earlier), **value}
