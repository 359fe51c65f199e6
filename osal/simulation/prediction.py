"""A model's class, or "unknown", for each image, as the rows of a table."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from osal.conventions import label_names
from osal.core.predictor import Decisions, Predictor
from osal.evaluation.scoring import Row
from osal.utils.tables import data_frame

if TYPE_CHECKING:
    from pandas import DataFrame

COLUMNS = ("id", "label", "confidence", "score")


@dataclass(frozen=True)
class Predictions:
    """What `predict` returns.

    Attributes:
        rows: For each image its `id`, its `label`, the `confidence` that the label is right, and the detector's
            `score`. A project adds the label's `source`.
        threshold: An image is unknown if its score is below this.
        calibration_images: How many held-out answers the threshold was set on.
        aim: To what end it was set.
        unreadable: The problem with each image that was left out, by id.

    Example:
        >>> list(osal.predict("runs/first").table.columns)
        ['id', 'label', 'confidence', 'score']
    """

    rows: list[Row] = field(repr=False)
    threshold: float
    calibration_images: int
    aim: str
    unreadable: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, predictor: Predictor, rows: list[Row], unreadable: dict[str, str]) -> "Predictions":
        """These rows, with the threshold of the model that made them."""
        threshold = predictor.threshold
        return cls(rows, predictor.require_threshold(), threshold.answers, threshold.aim, unreadable)

    @cached_property
    def table(self) -> "DataFrame":
        """The rows as a DataFrame."""
        return data_frame(list(self.rows[0]) if self.rows else COLUMNS, self.rows)


def decision_rows(ids: Iterable[str], decisions: Decisions, classes: list[str]) -> list[Row]:
    """A row with the `COLUMNS` for each image."""
    names = label_names(classes)
    columns = ids, decisions.labels.tolist(), decisions.confidence.tolist(), decisions.scores.tolist()
    return [
        {"id": name, "label": names[label], "confidence": confidence, "score": score}
        for name, label, confidence, score in zip(*columns, strict=True)
    ]
