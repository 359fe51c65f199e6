"""Open-set active learning. Each command is also a function here, imported on first use to keep start-up quick."""

import importlib
from typing import TYPE_CHECKING, Any

from osal.errors import OsalError

if TYPE_CHECKING:
    from osal.project.editing import edit
    from osal.project.exporting import export
    from osal.project.imports.history import list_imports, undo_import
    from osal.project.imports.importing import import_answers
    from osal.project.managing import embed, init
    from osal.project.prediction import predict
    from osal.project.querying import query
    from osal.project.status import status
    from osal.project.web.server import label
    from osal.simulation.compare.comparing import compare
    from osal.simulation.conformance import check
    from osal.simulation.evaluation import evaluate
    from osal.simulation.report.reporting import report
    from osal.simulation.running import resume, run, train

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
    "list_imports",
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
    "run": "simulation.running",
    "train": "simulation.running",
    "resume": "simulation.running",
    "evaluate": "simulation.evaluation",
    "check": "simulation.conformance",
    "compare": "simulation.compare.comparing",
    "report": "simulation.report.reporting",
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
