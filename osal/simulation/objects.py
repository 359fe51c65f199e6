"""Settings are text, so that they can be stored. Python objects among them are kept, and go by a name."""

import os
from collections.abc import Mapping
from typing import Any

from torch import nn

from osal.config import Settings
from osal.data import objects as given
from osal.models import module


def source_of(data: Any) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) else given.keep(data)


def named(options: Mapping[str, Any]) -> dict[str, Any]:
    sources = {key: source_of(options[key]) for key in ("data", "unlabeled") if options.get(key) is not None}
    networks = {key: options[key] for key in ("encoder", "aux_encoder") if isinstance(options.get(key), nn.Module)}
    settings = Settings.parse({key: options.get(key) for key in ("image_size", "aux_image_size")})
    sizes = {"encoder": settings.image_size, "aux_encoder": settings.aux_image_size}
    encoders = {key: module.keep(network, sizes[key]) for key, network in networks.items()}
    return {**options, **sources, **encoders}
