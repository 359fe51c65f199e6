"""`osal predict`: a class, or "unknown", for each image."""

from collections.abc import Iterable
from pathlib import Path

from osal.config import ModelSettings
from osal.core import saving
from osal.core.predictor import Decisions
from osal.data.memory import Images, as_samples
from osal.data.readable import sift
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.project import outputs
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool
from osal.project.prediction_file import require_place, write_predictions
from osal.simulation.finished import load_run
from osal.simulation.prediction import COLUMNS, Predictions, decision_rows
from osal.storage.store import Store
from osal.utils.calls import public

SURE = 0.9


@public
def predict(
    folder: str | Path,
    source: "Images | None" = None,
    *,
    out: str | Path | None = None,
    accept: float | None = None,
    precision: float | None = None,
    device: str = "auto",
) -> Predictions:
    """Give each image a class, or "unknown".

    Args:
        folder: A project, a run's folder or a saved model.
        source: An image, any data source, or an array, a list or a Dataset of images. By default it is the pool.
        out: A CSV file to write. If it exists, it must be an earlier prediction that nobody has edited.
        accept: For a run or a saved model, the share of the knowns to keep.
        precision: For a project, the precision to aim for. By default it is balanced with recall.
        device: Where to compute.

    Returns:
        The threshold, and a row for each image with its `id`, `label`, `confidence` and `score`. A project adds the
        label's `source`, which is "person", "sure" or "doubtful".

    Example:
        >>> osal.predict("album", out="labels.csv").rows[0]["label"]
        'church'
    """
    if out:
        require_place(Path(out), COLUMNS)
    path = Path(folder)
    is_project = not path.is_file() and _kind(path) == "project"
    if (accept if is_project else precision) is not None:
        raise OsalError("--accept is for a run or a saved model, and --precision for a project")
    samples = None if source is None else as_samples(source)
    if is_project:
        predictions = _of_project(ProjectFolder(path, device), samples, precision)
    else:
        predictions = _of_model(path, samples, accept, device)
    if out:
        write_predictions(Path(out), (*COLUMNS, "source") if is_project else COLUMNS, predictions.rows)
    return predictions


def whole_model(indexer: Indexer, precision: float | None = None) -> ProjectModel:
    """The model once every image is embedded."""
    indexer.finish()
    log = indexer.project.log()
    return ProjectModel(ProjectPool(indexer.project, log), log, precision)


def pool_rows(model: ProjectModel) -> list[Row]:
    """A row for each file, of which the project keeps a record.

    A person's answer stands, unless it is an "unknown" that a later class puts in doubt.
    """
    pool = model.pool
    log = model.log
    by_position = _model_rows(pool.ids, model.decisions, log.classes)
    outdated = set(model.outdated.tolist())
    rows = []
    for name, key in pool.files.items():
        row = by_position[pool.positions[key]] | {"id": name}
        answer = log.answer(key)
        if answer == "skip" or pool.positions[key] in outdated:
            row["source"] = "doubtful"
        elif answer:
            row |= {"label": answer, "confidence": 1.0, "source": "person"}
        rows.append(row)
    outputs.remember(pool.project, log, "pool", rows, list(pool.files.values()))
    return rows


def _kind(folder: Path) -> str:
    with Store.read(folder) as store:
        return str(store.facts()["kind"])


def _of_model(path: Path, samples: Samples | None, accept: float | None, device: str) -> Predictions:
    run = None if path.is_file() else load_run(path, {"device": device})
    predictor = run.predictor if run else saving.load(path, {"device": device})[0]
    if accept is not None:
        threshold = predictor.calibration.threshold_keeping(ModelSettings.parse({"accept": accept}).accept)
        predictor = predictor.calibrated(predictor.calibration, threshold)
    predictor.require_threshold()
    if samples is not None:
        samples, unreadable = sift(samples)
    elif run:
        samples = run.split().pool
        unreadable = run.split().unreadable
    else:
        raise OsalError(f"{path} is a saved model, which has no pool; name the images to predict on")
    decisions = predictor.decide(*predictor.outputs(predictor.activations(samples)))
    return Predictions.of(predictor, decision_rows(samples.ids, decisions, predictor.classes), unreadable)


def _of_project(project: ProjectFolder, samples: Samples | None, precision: float | None) -> Predictions:
    model = whole_model(Indexer(project), precision)
    predictor = model.predictor
    if samples is None:
        return Predictions.of(predictor, pool_rows(model), project.catalogue.unreadable())
    predictor.require_threshold()
    samples, unreadable = sift(samples)
    decisions = predictor.decide(*predictor.outputs(predictor.activations(samples)))
    rows = _model_rows(samples.ids, decisions, predictor.classes)
    keys = project.keys.of(samples.digests)
    for row, key in zip(rows, keys, strict=True):
        if model.log.answer(key) == "skip":
            row["source"] = "doubtful"
    outputs.remember(project, model.log, "other", rows, keys)
    return Predictions.of(predictor, rows, unreadable)


def _model_rows(ids: Iterable[str], decisions: Decisions, classes: list[str]) -> list[Row]:
    rows = decision_rows(ids, decisions, classes)
    for row in rows:
        row["source"] = "sure" if row["confidence"] >= SURE else "doubtful"
    return rows
