"""Open-set active learning. Each command is also a function here, imported on first use to keep start-up quick."""

import importlib
from typing import TYPE_CHECKING, Any

from osal.errors import OsalError

if TYPE_CHECKING:
    from osal.experiments.evaluation import evaluate
    from osal.experiments.prediction import predict
    from osal.experiments.simulation import resume, run, train

__all__ = ["OsalError", "evaluate", "predict", "resume", "run", "train"]

_MODULES = {
    "run": "simulation",
    "train": "simulation",
    "resume": "simulation",
    "evaluate": "evaluation",
    "predict": "prediction",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'osal' has no attribute {name!r}")
    return getattr(importlib.import_module(f"osal.experiments.{_MODULES[name]}"), name)
