"""A project for a notebook: it takes and gives DataFrames and dicts."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from osal.data.memory import Images
from osal.errors import OsalError, brief
from osal.project.exchange import table
from osal.project.exchange.remedies import FOR_TEACHING
from osal.project.folder import ProjectFolder
from osal.project.imports.applying import Imported
from osal.project.imports.draft import ImportOptions
from osal.project.imports.importing import import_entries
from osal.project.indexing import Indexer
from osal.project.prediction import predict, whole_model
from osal.project.querying import draw_batch
from osal.project.status import Status, status
from osal.utils.calls import public
from osal.utils.tables import Table, column_name, data_frame

if TYPE_CHECKING:
    from osal.core.classifier import OpenSetClassifier


class Project:
    """A labelling project on disk, which `osal.init` starts. The page and the commands can work on it at the same time.

    Args:
        folder: The project's folder.
        device: "cpu", "cuda", "mps" or another of torch's names. "auto" is the best at hand.

    Attributes:
        folder: The project's folder.

    Example:
        >>> project = osal.Project("album")
        >>> batch = project.query(24)
        >>> batch["label"] = "unknown"
        >>> project.teach(batch).new
        24
    """

    @public
    def __init__(self, folder: str | Path, *, device: str = "auto") -> None:
        self.folder = Path(folder)
        self._device = device
        self._opened = ProjectFolder(folder, device)

    @property
    def classes(self) -> list[str]:
        """The names of the classes."""
        return self._opened.log().classes

    @property
    def answers(self) -> pd.DataFrame:
        """The `id` and the `label` of each answer that stands, the oldest first. An id is the image's present name."""
        names = {file.key: name for name, file in reversed(self._opened.ready().items())}
        latest = self._opened.log().latest
        rows = ({"id": names.get(key, each.id), "label": each.answer} for key, each in latest.items())
        return data_frame(("id", "label"), rows)

    @property
    def model(self) -> "OpenSetClassifier":
        """The fitted classifier for the answers so far. Later answers leave it as it is."""
        from osal.core.classifier import OpenSetClassifier  # scikit-learn is slow to import

        return OpenSetClassifier.around(whole_model(Indexer(self._opened)).predictor)

    @public
    def query(self, budget: int | None = None, *, audit: bool = False) -> pd.DataFrame:
        """Hand out the next batch. Its images are not proposed again.

        Args:
            budget: The number of images. By default it is 100, or 200 for an audit.
            audit: Draw a random sample, on which `status` measures precision and recall.

        Returns:
            A row for each image, with its `id`, an empty `label`, the model's `suggestion`, the `round` and the `path`.

        Example:
            >>> list(project.query(8).columns)
            ['id', 'label', 'suggestion', 'round', 'path']
        """
        indexer = Indexer(self._opened)
        with draw_batch(indexer, budget, audit=audit) as (batch, _):
            frame = data_frame(table.BATCH_COLUMNS, table.batch_rows(batch, indexer.paths()))
        return frame.assign(label=pd.Series(None, frame.index, object))

    @public
    def teach(
        self,
        answers: "Mapping[str, str] | pd.DataFrame | pd.Series[Any]",
        *,
        overwrite: bool = False,
        checked: bool = False,
    ) -> Imported:
        """Give answers: all of them, or none. `osal.undo_import` takes them back.

        Args:
            answers: A class, "unknown" or "skip" for each image's id or path; or a DataFrame with the columns `id` and
                `label`, such as a batch. An empty label is no answer. Of the project's own predictions, only the
                labels that were changed are taken.
            overwrite: Let these answers overrule stored ones. Otherwise a contradiction is refused.
            checked: A person has checked every label, so the model's own count as answers too.

        Returns:
            The counts of what was stored, known already and left out.

        Example:
            >>> project.teach({"IMG_1.jpg": "church"}, overwrite=True).new
            1
        """
        entries = table.entries(_as_table(answers), None, None, FOR_TEACHING)
        options = ImportOptions(overwrite=overwrite, checked=checked, remedies=FOR_TEACHING)
        return import_entries(self._opened, entries, "the answers", options)

    @public
    def predict(self, X: "Images | None" = None, *, precision: float | None = None) -> pd.DataFrame:
        """Give each image a class, or "unknown".

        Args:
            X: Other images, as an array, a list, a Dataset or a source. By default the project's own.
            precision: The precision to aim for. By default it is balanced with recall.

        Returns:
            A row for each image: its `id`, its `label`, the `confidence` that the label is right, the detector's
            `score`, and the label's `source`, which is "person", "sure" or "doubtful".

        Example:
            >>> list(project.predict().columns)
            ['id', 'label', 'confidence', 'score', 'source']
        """
        return predict(self.folder, X, precision=precision, device=self._device).table

    def status(self) -> Status:
        """Say how far the project has come.

        Returns:
            The labels by class, the knowns likely left, the labels that look wrong, and the last audit.

        Example:
            >>> project.status().waiting
            0
        """
        return status(self.folder, device=self._device)

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"


def _as_table(answers: Any) -> Table:
    """The answers as a CSV file would hold them."""
    if isinstance(answers, Mapping | pd.Series):
        pairs = list(answers.items())
        # A path, unlike an id, may be absolute or be only the end of an id.
        answers = pd.DataFrame(pairs, columns=["path", "label"], dtype=object)
    if not isinstance(answers, pd.DataFrame):
        raise OsalError(f"answers = {brief(answers)}: expected a dict from id to label, or a DataFrame")
    if answers.index.name is not None and answers.index.name not in answers.columns:
        answers = answers.reset_index()
    header = [column_name(str(name)) for name in answers.columns]
    cells = answers.astype(object).where(answers.notna(), "")
    rows = enumerate(cells.itertuples(index=False, name=None))
    return Table(header, {f"row {number}": dict(zip(header, map(_text, row), strict=True)) for number, row in rows})


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():  # pandas makes floats of whole numbers in a column with a gap
        return str(int(cell))
    return os.fspath(cell) if isinstance(cell, Path) else str(cell)
