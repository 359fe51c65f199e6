"""Telling osal's own files from a user's, so that none is read as data and no other is overwritten."""

from collections.abc import Collection, Set
from pathlib import Path

from osal.errors import OsalError

MARKER = ".osal"
# Files that only stand together in a folder that osal wrote. Earlier releases left no marker.
SIGNATURES = (
    {MARKER},
    {"osal.db"},
    {"comparison.json", "cells"},
    {"report.html", "rounds.csv", "table.tex"},
    {"metrics.csv", "scores.csv", "histograms.png", "roc.png"},
    {"person.csv", "sure.csv", "doubtful.csv"},
)
PREDICTION_COLUMNS = {"id", "label", "confidence", "score"}
BATCH_COLUMNS = {"id", "label", "suggestion", "round"}


def is_output_folder(names: Set[str]) -> bool:
    """Whether a folder with entries of these names is a run, a project, a report, an evaluation or an export."""
    return any(signature <= names for signature in SIGNATURES)


def is_output_table(header: Collection[str]) -> bool:
    """Whether a table with these columns holds osal's predictions or one of its batches."""
    return PREDICTION_COLUMNS.issubset(header) or BATCH_COLUMNS.issubset(header)


def require_free(folder: Path, purpose: str) -> None:
    """Refuse a folder that holds anything but an earlier output for the same purpose."""
    marker = folder / MARKER
    if marker.is_file() and marker.read_bytes() == purpose.encode():
        return
    # A kill during creation leaves only hidden files.
    if folder.exists() and not (folder.is_dir() and all(child.name.startswith(".") for child in folder.iterdir())):
        raise OsalError(f"{folder} exists and is not an empty folder; choose another")


def claim(folder: Path, purpose: str) -> None:
    """Create the folder, and mark it as osal's output for this purpose."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_bytes(purpose.encode())
