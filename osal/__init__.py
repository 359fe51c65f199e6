"""Open-set active learning. Each command is also a function here, imported on first use to keep start-up quick."""

import importlib
from typing import TYPE_CHECKING, Any

from osal.errors import OsalError

if TYPE_CHECKING:
    from osal.experiments.simulation import resume, run

__all__ = ["OsalError", "resume", "run"]

_MODULES = {"run": "simulation", "resume": "simulation"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'osal' has no attribute {name!r}")
    return getattr(importlib.import_module(f"osal.experiments.{_MODULES[name]}"), name)
