"""Telling osal's own files from a user's, so that none is read as data and no other is overwritten."""

from collections.abc import Collection, Set
from pathlib import Path

from osal.utils.files import require_empty

MARKER = ".osal"
# Files that only stand together in a folder that osal wrote. Earlier releases left no marker.
SIGNATURES = {
    "any": {MARKER},
    "store": {"osal.db"},
    "comparison": {"comparison.json", "cells"},
    "report": {"report.html", "rounds.csv", "table.tex"},
    "evaluation": {"metrics.csv", "scores.csv", "histograms.png", "roc.png"},
    "export": {"person.csv", "sure.csv", "doubtful.csv"},
}
PREDICTION_COLUMNS = {"id", "label", "confidence", "score"}
BATCH_COLUMNS = {"id", "label", "suggestion", "round"}


def is_output_folder(names: Set[str]) -> bool:
    """Whether a folder with entries of these names is a run, a project, a report, an evaluation or an export."""
    return any(signature <= names for signature in SIGNATURES.values())


def is_output_table(header: Collection[str]) -> bool:
    """Whether a table with these columns holds osal's predictions or one of its batches."""
    return PREDICTION_COLUMNS.issubset(header) or BATCH_COLUMNS.issubset(header)


def require_free(folder: Path, purpose: str) -> None:
    """Refuse a folder that holds anything but an earlier output for the same purpose."""
    marker = folder / MARKER
    if marker.is_file() and marker.read_bytes() == purpose.encode():
        return
    is_unmarked_earlier = purpose in SIGNATURES and all((folder / name).is_file() for name in SIGNATURES[purpose])
    if not is_unmarked_earlier:
        require_empty(folder)


def claim(folder: Path, purpose: str) -> None:
    """Create the folder, and mark it as osal's output for this purpose."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_bytes(purpose.encode())
