"""Open-set active learning: pick what to label, and train a classifier that can say "unknown".

In memory:
    `ActiveLearner` picks what to label and learns from the answers. `OpenSetClassifier` decides on images.
    `load` opens a saved model, a run or a project as such a classifier.

Simulations, in which held-back labels are the oracle:
    `run`, `train`, `resume`, `evaluate`, `predict`, `compare`, `report` and `check`.

Projects, in which a person is the oracle:
    `init` starts one, and `Project` works on it with DataFrames. `label`, `query`, `import_answers`, `list_imports`,
    `undo_import`, `status`, `predict`, `export`, `edit` and `embed` are the commands.

Bad input raises `OsalError`. Each name is imported on first use, so that importing osal is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

from osal.errors import OsalError

if TYPE_CHECKING:
    from osal.core.classifier import OpenSetClassifier
    from osal.core.learner import ActiveLearner
    from osal.loading import load
    from osal.project.editing import edit
    from osal.project.exporting import export
    from osal.project.imports.history import list_imports, undo_import
    from osal.project.imports.importing import import_answers
    from osal.project.managing import embed, init
    from osal.project.prediction import predict
    from osal.project.project import Project
    from osal.project.querying import query
    from osal.project.status import status
    from osal.project.web.server import label
    from osal.simulation.compare.comparing import compare
    from osal.simulation.conformance import check
    from osal.simulation.evaluation import evaluate
    from osal.simulation.report.reporting import report
    from osal.simulation.running import resume, run, train

__version__ = "0.3.0"

__all__ = [
    "ActiveLearner",
    "OpenSetClassifier",
    "OsalError",
    "Project",
    "check",
    "compare",
    "edit",
    "embed",
    "evaluate",
    "export",
    "import_answers",
    "init",
    "label",
    "list_imports",
    "load",
    "predict",
    "query",
    "report",
    "resume",
    "run",
    "status",
    "train",
    "undo_import",
]

_MODULES = {
    "ActiveLearner": "core.learner",
    "OpenSetClassifier": "core.classifier",
    "load": "loading",
    "run": "simulation.running",
    "train": "simulation.running",
    "resume": "simulation.running",
    "evaluate": "simulation.evaluation",
    "check": "simulation.conformance",
    "compare": "simulation.compare.comparing",
    "report": "simulation.report.reporting",
    "Project": "project.project",
    "init": "project.managing",
    "embed": "project.managing",
    "edit": "project.editing",
    "label": "project.web.server",
    "query": "project.querying",
    "import_answers": "project.imports.importing",
    "list_imports": "project.imports.history",
    "undo_import": "project.imports.history",
    "status": "project.status",
    "predict": "project.prediction",
    "export": "project.exporting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'osal' has no attribute {name!r}")
    return getattr(importlib.import_module(f"osal.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
