"""`osal predict`: a class, or "unknown", for each image."""

from dataclasses import dataclass
from pathlib import Path

from osal.config import Settings
from osal.data import readers
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.experiments.classifier import Classifier
from osal.files import write_csv

COLUMNS = ("id", "label", "confidence", "score")


@dataclass(frozen=True)
class Predictions:
    rows: list[Row]
    accept: float
    threshold: float
    calibration_images: int


def predict(
    folder: str | Path,
    source: str | Path | None = None,
    *,
    out: str | Path | None = None,
    accept: float | None = None,
    device: str = "auto",
) -> Predictions:
    """Label a source's images, or the run's pool. `accept` is the share of known images to keep."""
    if out and (Path(out).suffix.lower() != ".csv" or not Path(out).parent.is_dir()):
        raise OsalError(f"cannot write {out}: expected a .csv file in a folder that exists")
    classifier = Classifier.load(Path(folder), device)
    accept = classifier.setup.settings.accept if accept is None else Settings.parse({"accept": accept}).accept
    threshold = classifier.calibration.threshold(accept)
    if threshold is None:
        raise OsalError(f"{folder} has no threshold: that takes two labels of one class")
    samples = readers.read_all(str(source)) if source else classifier.split().pool
    seen = classifier.see(samples, classifier.inputs(samples))
    scores = classifier.setup.detector.fit(classifier.known)(seen).tolist()
    confidence = classifier.calibration.confidence(seen.logits.cpu().numpy()).tolist()
    names = [classifier.classes.known[label] for label in seen.predictions]
    labels = [name if score >= threshold else "unknown" for name, score in zip(names, scores, strict=True)]
    rows = [
        dict(zip(COLUMNS, cells, strict=True)) for cells in zip(samples.ids, labels, confidence, scores, strict=True)
    ]
    if out:
        write_csv(Path(out), COLUMNS, rows)
    return Predictions(rows, accept, threshold, len(classifier.calibration.scores))
