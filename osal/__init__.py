"""Open-set active learning. Each command is also a function here, imported on first use to keep start-up quick."""

import importlib
from typing import TYPE_CHECKING, Any

from osal.errors import OsalError

if TYPE_CHECKING:
    from osal.comparison.comparing import compare
    from osal.comparison.reporting import report
    from osal.experiments.conformance import check
    from osal.experiments.evaluation import evaluate
    from osal.experiments.prediction import predict
    from osal.experiments.simulation import resume, run, train

__all__ = ["OsalError", "check", "compare", "evaluate", "predict", "report", "resume", "run", "train"]

_MODULES = {
    "run": "experiments.simulation",
    "train": "experiments.simulation",
    "resume": "experiments.simulation",
    "evaluate": "experiments.evaluation",
    "predict": "experiments.prediction",
    "check": "experiments.conformance",
    "compare": "comparison.comparing",
    "report": "comparison.reporting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'osal' has no attribute {name!r}")
    return getattr(importlib.import_module(f"osal.{_MODULES[name]}"), name)
