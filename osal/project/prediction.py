"""`osal predict`: a class, or "unknown", for each image."""

from pathlib import Path
from typing import Any

import torch

from osal.conventions import label_names
from osal.data import readers
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.models.embedder import BATCH
from osal.project.decisions import Decisions, Judge
from osal.project.folder import Project
from osal.project.indexing import Indexer, for_readable
from osal.project.pool import ProjectPool
from osal.project.status import inventory
from osal.simulation.objects import source_of
from osal.simulation.prediction import COLUMNS, Predictions, of_run
from osal.storage.store import Store
from osal.utils.progress import track
from osal.utils.tables import write_csv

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
    """Label a source's images, or the pool of a run or a project.

    A run keeps the share `accept` of the knowns. A project balances precision and recall, or aims for `precision`.
    """
    if out and (Path(out).suffix.lower() != ".csv" or not Path(out).parent.is_dir()):
        raise OsalError(f"cannot write {out}: expected a .csv file in a folder that exists")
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
        write_csv(Path(out), [*COLUMNS, *["source"] * (not is_run)], predictions.rows)
    return predictions


def judge_whole(indexer: Indexer, precision: float | None) -> Judge:
    indexer.finish()
    log = indexer.project.log()
    return Judge(ProjectPool(indexer.project, log), log, precision)


def pool_rows(judge: Judge) -> list[Row]:
    """A row for each file. A person's answer stands, unless it is an "unknown" that a later class puts in doubt."""
    pool, log = judge.pool, judge.log
    by_position, rows = _model_rows(judge, judge.of_pool), []
    for name, digest in pool.files.items():
        row, answer = by_position[pool.positions[digest]] | {"id": name}, log.answer(digest)
        if pool.positions[digest] in judge.outdated:
            row["source"] = "doubtful"
        elif answer in (*log.classes, "unknown"):
            row |= {"label": answer, "confidence": 1.0, "source": "person"}
        rows.append(row)
    return rows


def _of_project(project: Project, source: str | Path | None, precision: float | None) -> Predictions:
    samples = readers.read_all(str(source)) if source else None
    judge = judge_whole(Indexer(project), precision)
    aim = f"for an expected precision of {judge.precision:.0%} and recall of {judge.recall:.0%} (audit to be sure)"
    basis = judge.threshold, len(judge.held_out[0]), aim
    if samples is None:
        return Predictions(pool_rows(judge), *basis, inventory(project, 0).unreadable)
    embeddings, unreadable = dict[str, torch.Tensor](), dict[str, str]()
    for start in track(range(0, len(samples), BATCH), f"Embedding {len(samples):,} images"):
        embedded, problems = for_readable(samples[start : start + BATCH], project.preprocessor.inputs)
        embeddings |= embedded
        unreadable |= problems
    if not embeddings:
        raise OsalError("cannot read the image {}: {}".format(*unreadable.popitem()))
    inputs = torch.stack(list(embeddings.values()))
    if inputs.shape[1] != judge.pool.inputs.shape[1]:
        raise OsalError(f"the model takes embeddings of width {judge.pool.inputs.shape[1]}, not {inputs.shape[1]}")
    rows = [row | {"id": name} for name, row in zip(embeddings, _model_rows(judge, judge(inputs)), strict=True)]
    return Predictions(rows, *basis, unreadable)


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
