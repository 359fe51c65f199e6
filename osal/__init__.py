"""Open-set active learning. Each command is also a function here, imported on first use to keep start-up quick."""

import importlib
from typing import TYPE_CHECKING, Any

from osal.errors import OsalError

if TYPE_CHECKING:
    from osal.comparison.comparing import compare
    from osal.comparison.reporting import report
    from osal.experiments.conformance import check
    from osal.experiments.evaluation import evaluate
    from osal.experiments.simulation import resume, run, train
    from osal.labeling.exporting import export
    from osal.labeling.importing import import_answers
    from osal.labeling.managing import edit, embed, init
    from osal.labeling.prediction import predict
    from osal.labeling.querying import query
    from osal.labeling.server import label
    from osal.labeling.status import status

__all__ = [
    "OsalError",
    "check",
    "compare",
    "edit",
    "embed",
    "evaluate",
    "export",
    "import_answers",
    "init",
    "label",
    "predict",
    "query",
    "report",
    "resume",
    "run",
    "status",
    "train",
]

_MODULES = {
    "run": "experiments.simulation",
    "train": "experiments.simulation",
    "resume": "experiments.simulation",
    "evaluate": "experiments.evaluation",
    "check": "experiments.conformance",
    "compare": "comparison.comparing",
    "report": "comparison.reporting",
    "init": "labeling.managing",
    "embed": "labeling.managing",
    "edit": "labeling.managing",
    "label": "labeling.server",
    "query": "labeling.querying",
    "import_answers": "labeling.importing",
    "status": "labeling.status",
    "predict": "labeling.prediction",
    "export": "labeling.exporting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'osal' has no attribute {name!r}")
    return getattr(importlib.import_module(f"osal.{_MODULES[name]}"), name)
