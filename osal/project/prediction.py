"""`osal predict`: a class, or "unknown", for each image."""

from pathlib import Path
from typing import Any

import torch

from osal.conventions import label_names
from osal.data import readers
from osal.data.samples import Samples
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.models.embedder import BATCH
from osal.project import outputs
from osal.project.decisions import Decisions, Judge
from osal.project.folder import Project
from osal.project.indexing import Indexer, for_readable
from osal.project.pool import ProjectPool
from osal.project.prediction_file import require_place, write_predictions
from osal.simulation.objects import source_of
from osal.simulation.prediction import COLUMNS, Predictions, of_run
from osal.storage.store import Store
from osal.utils.blocks import blocks
from osal.utils.progress import track

SURE = 0.9


def predict(
    folder: str | Path,
    source: Any = None,
    *,
    out: str | Path | None = None,
    accept: float | None = None,
    precision: float | None = None,
    device: str = "auto",
) -> Predictions:
    """Give each image a class, or "unknown".

    Args:
        folder: A project, or a run's folder.
        source: An image, or any data source. By default it is the pool.
        out: A CSV file to write. If it exists, it must be an earlier prediction that nobody has edited.
        accept: For a run, the share of the knowns to keep.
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
    with Store.read(Path(folder)) as store:
        is_run = store.facts()["kind"] == "run"
    if (precision if is_run else accept) is not None:
        raise OsalError("--accept is for a run, and --precision for a project")
    source = None if source is None else source_of(source)
    if is_run:
        predictions = of_run(Path(folder), source, accept, device)
    else:
        predictions = _of_project(Project(folder, device), source, precision)
    if out:
        write_predictions(Path(out), COLUMNS if is_run else (*COLUMNS, "source"), predictions.rows)
    return predictions


def judge_whole(indexer: Indexer, precision: float | None) -> Judge:
    indexer.finish()
    log = indexer.project.log()
    return Judge(ProjectPool(indexer.project, log), log, precision)


def pool_rows(judge: Judge) -> list[Row]:
    """A row for each file, of which the project keeps a record.

    A person's answer stands, unless it is an "unknown" that a later class puts in doubt.
    """
    pool = judge.pool
    log = judge.log
    by_position = _model_rows(judge, judge.of_pool)
    outdated = set(judge.outdated.tolist())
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


def _of_project(project: Project, source: str | Path | None, precision: float | None) -> Predictions:
    samples = readers.read_all(str(source)) if source else None
    judge = judge_whole(Indexer(project), precision)
    aim = f"for an expected precision of {judge.precision:.0%} and recall of {judge.recall:.0%} (audit to be sure)"
    basis = judge.threshold, len(judge.held_out[0]), aim
    if samples is None:
        return Predictions(pool_rows(judge), *basis, project.catalogue.unreadable())
    rows, unreadable = _other_rows(judge, samples)
    return Predictions(rows, *basis, unreadable)


def _other_rows(judge: Judge, samples: Samples) -> tuple[list[Row], dict[str, str]]:
    """A row for each readable image of another source, and the problem with each other one."""
    project = judge.pool.project
    embedded: dict[str, tuple[torch.Tensor, bytes]] = {}
    unreadable: dict[str, str] = {}
    for block in track(blocks(len(samples), BATCH), f"Embedding {len(samples):,} images"):
        found, problems = for_readable(
            samples[block], lambda some: zip(project.preprocessor.inputs(some), some.digests, strict=True)
        )
        embedded |= found
        unreadable |= problems
    if not embedded:
        raise OsalError("cannot read the image {}: {}".format(*unreadable.popitem()))
    inputs = torch.stack([embedding for embedding, _ in embedded.values()])
    if inputs.shape[1] != judge.pool.inputs.shape[1]:
        raise OsalError(f"the model takes embeddings of width {judge.pool.inputs.shape[1]}, not {inputs.shape[1]}")
    keys = project.keys.of([digest for _, digest in embedded.values()])
    rows = _model_rows(judge, judge(inputs))
    for row, name, key in zip(rows, embedded, keys, strict=True):
        row["id"] = name
        if judge.log.answer(key) == "skip":
            row["source"] = "doubtful"
    outputs.remember(project, judge.log, "other", rows, keys)
    return rows, unreadable


def _model_rows(judge: Judge, decisions: Decisions) -> list[Row]:
    names = label_names(judge.log.classes)
    return [
        {
            "label": names[label],
            "confidence": chance,
            "score": score,
            "source": "sure" if chance >= SURE else "doubtful",
        }
        for label, chance, score in zip(
            decisions.labels, decisions.confidence.tolist(), decisions.scores.tolist(), strict=True
        )
    ]
