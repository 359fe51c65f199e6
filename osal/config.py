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
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from osal.errors import OsalError, not_among
from osal.utils.files import read_yaml


def comma_separated(value: Any) -> Any:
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
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = prefix + ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                raise not_among("setting", name, cls._setting_names(prefix)) from None
            raise OsalError(f"{name} = {problem['input']!r}: {problem['msg'].lower()}") from None

    @classmethod
    def _setting_names(cls, prefix: str) -> list[str]:
        names: list[str] = []
        for name, field in cls.model_fields.items():
            nested = isinstance(field.default, Options)
            names += field.default._setting_names(f"{prefix}{name}.") if nested else [prefix + name]
        return names


class Choice(BaseModel):
    """A method's name and options, as a mapping or as `name:key=value:key=value`."""

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str | Path):
            return value
        name, *options = re.split(r":(?=[\w.]+=)", str(value).strip())
        return {"name": name, **dict(option.split("=", 1) for option in options)}

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def __str__(self) -> str:
        """As a user would write it, but for a file's folder."""
        return ":".join([Path(self.name).name, *(f"{key}={value}" for key, value in self.options.items())])


class Training(Options):
    """How networks are trained. What is left unset comes from the encoder."""

    epochs: PositiveInt = 30
    min_steps: PositiveInt = 200
    batch_size: Annotated[int, Field(ge=4)] = 64
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 0.05
    schedule: Literal["cosine", "constant", "halving", "steps"] = "cosine"
    halve_every: Annotated[float, Field(gt=0, le=1)] = 0.3
    shift: ProperShare = 0.125
    flip: bool = False
    dropout: ProperShare = 0.0

    def over(self, defaults: "Training") -> "Training":
        return Training(**defaults.model_dump() | self.model_dump(exclude_unset=True))


class Settings(Options):
    """Everything that decides a run; docs/settings.md explains each field."""

    strategy: Choice = Choice(name="scout")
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

    encoder: Location | None = None
    aux_encoder: Location | None = None
    image_size: Side | None = None
    aux_image_size: Side | None = None
    source_size: NonNegativeInt | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None
    neck: NonNegativeInt | None = None
    learner: Choice = Choice(name="plain")
    training: Training = Training()

    detector: Choice = Choice(name="auto")
    accept: Annotated[float, Field(gt=0, le=1)] = 0.95
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    benchmark: Location | None = None
    eval: Literal["test", "validation"] = "test"

    seed: NonNegativeInt = 0
    device: str = "auto"
    threads: PositiveInt | None = None

    def to_yaml(self) -> str:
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
    elif isinstance(default, Choice) and isinstance(value, str | Path):
        value = Choice.model_validate(value).model_dump()
    if not isinstance(value, Mapping):
        raise OsalError(f"{key} = {value!r}: expected a mapping of settings")
    earlier = values.get(group, default.model_dump(exclude_unset=True))
    another_method = value.get("name", earlier.get("name")) != earlier.get("name")
    values[group] = {**({} if another_method else earlier), **value}
