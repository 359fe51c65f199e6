"""`osal export`: the labels, kept apart by who gave them, and the model."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from osal.config import comma_separated
from osal.data.digests import digest_of
from osal.data.images import Item
from osal.errors import OsalError, not_among
from osal.evaluation.scoring import Row
from osal.models.embedder import Embedder
from osal.project import outputs
from osal.project.copies import distinct, file_name, folder_name, write_copy
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer
from osal.project.model import ProjectModel
from osal.project.onnx_model import write_onnx
from osal.project.outputs import SOURCES
from osal.project.prediction import pool_rows, whole_model
from osal.simulation.prediction import COLUMNS
from osal.utils.calls import public
from osal.utils.files import numbered, require_empty, write_text
from osal.utils.outputs import claim
from osal.utils.progress import track
from osal.utils.tables import write_csv

FORMATS = ("csv", "folders", "imagefolder", "onnx")


@dataclass(frozen=True)
class Exported:
    """What an export wrote.

    Attributes:
        folder: The folder that holds it.
        counts: For each of "person", "sure" and "doubtful", the number of images with each label.
        absent: The number of answers on examples or on removed images, which absent.csv lists.

    Example:
        ```python
        exported = osal.export("album")
        print(exported.folder, exported.counts["person"])
        ```
    """

    folder: Path
    counts: dict[str, dict[str, int]]
    absent: int


@public
def export(
    project: str | Path,
    *,
    formats: str | Sequence[str] = "csv",
    out: str | Path | None = None,
    precision: float | None = None,
    device: str = "auto",
) -> Exported:
    """Write the labels, with a person's apart from the model's, or the model itself.

    Args:
        project: The project's folder.
        formats: Any of "csv", "folders", "imagefolder" and "onnx".
        out: A new folder. By default it is made in the project's.
        precision: The precision to aim for. By default it is balanced with recall.
        device: Where to compute.

    Returns:
        The folder, and the number of images for each source and label.

    Example:
        >>> osal.export("album", formats="csv,folders").folder.name
        'export-1'
    """
    opened = ProjectFolder(project, device)
    wanted = set(comma_separated(formats))
    folder = Path(out) if out else numbered(opened.folder / "export")
    _require_possible(opened, wanted, folder)
    indexer = Indexer(opened)
    model = whole_model(indexer, precision)
    everything = pool_rows(model)
    claim(folder, "export")
    # What the model is sure is junk would be most of the pool, copied for nothing.
    copied = [row for row in everything if (row["source"], row["label"]) != ("sure", "unknown")]
    counts = {}
    for source in SOURCES:
        rows = [row for row in everything if row["source"] == source]
        counted = Counter(row["label"] for row in rows)
        counts[source] = {name: counted[name] for name in (*model.log.classes, "unknown")}
        if "csv" in wanted:
            write_csv(folder / f"{source}.csv", COLUMNS, rows)
        if "imagefolder" in wanted:
            own = [row for row in copied if row["source"] == source]
            _write_imagefolder(indexer, own, folder / "imagefolder" / source)
    if "folders" in wanted:
        _write_folders(indexer, model, copied, folder / "folders")
    absent = _write_absent(model, folder / "absent.csv")
    if "onnx" in wanted:
        embedder = opened.recipe.preprocessor
        assert isinstance(embedder, Embedder)
        write_onnx(model.predictor, embedder, folder / "model.onnx")
    return Exported(folder, counts, absent)


def _require_possible(project: ProjectFolder, formats: set[str], folder: Path) -> None:
    invalid = formats - set(FORMATS)
    if invalid:
        raise not_among("format", min(invalid), FORMATS)
    require_empty(folder)  # an earlier export may hold a person's corrections
    if formats - {"csv"} and project.settings.encoder == "embeddings":
        raise OsalError(f"{project.folder} holds only embeddings, so only csv can be exported")
    if formats & {"folders", "imagefolder"}:
        source = Path(project.require_source()).resolve()
        place = folder.resolve()
        if place.is_relative_to(source) and not place.is_relative_to(project.folder.resolve()):
            raise OsalError(f"{folder} lies among the project's own images; choose another --out")


def _write_folders(indexer: Indexer, model: ProjectModel, rows: list[Row], folder: Path) -> None:
    items = _items(indexer, rows)
    paths = distinct(
        f"{row['source']}/{folder_name(row['label'])}/{file_name(row['id'], item)}"
        for row, item in zip(rows, items, strict=True)
    )
    _copy(items, paths, folder)
    files = [model.pool.ready[row["id"]] for row in rows]
    by_digest = []
    for row, item, path, file in zip(rows, items, paths, files, strict=True):
        digest = file.digest if isinstance(item, str) else digest_of(str(folder / path))
        by_digest.append(row | {"id": digest.hex()})
    record = outputs.remember(indexer.project, model.log, "copies", by_digest, [file.key for file in files])
    claim(folder, record)  # by which an import finds the record, wherever the folder has gone


def _write_imagefolder(indexer: Indexer, rows: list[Row], folder: Path) -> None:
    if not rows:
        return
    items = _items(indexer, rows)
    # Numbered, since Hugging Face takes a word such as "test" in any path for the name of a split.
    suffixes = [PurePosixPath(file_name(row["id"], item)).suffix for row, item in zip(rows, items, strict=True)]
    names = [f"{number}{suffix}" for number, suffix in enumerate(suffixes)]
    _copy(items, names, folder)
    lines = ({"file_name": name} | {key: row[key] for key in COLUMNS} for name, row in zip(names, rows, strict=True))
    write_text(folder / "metadata.jsonl", "".join(json.dumps(line) + "\n" for line in lines))


def _write_absent(model: ProjectModel, path: Path) -> int:
    """List the answers on images that are not in the pool, and return their number."""
    answers = [each for each in model.log.latest.values() if each.answer != "skip"]
    absent = [each for each in answers if not model.pool.shows(each.key)]
    if absent:
        ids = distinct(each.id for each in absent)
        rows = [{"id": name, "label": each.answer, "source": "person"} for name, each in zip(ids, absent, strict=True)]
        record = outputs.remember(model.pool.project, model.log, "absent", rows, [each.key for each in absent])
        claim(path.parent, record)
        write_csv(path, ("id", "label"), rows)
    return len(absent)


def _items(indexer: Indexer, rows: list[Row]) -> list[Item]:
    return [indexer.samples.items[indexer.rows[row["id"]]] for row in rows]


def _copy(items: list[Item], paths: list[str], folder: Path) -> None:
    for item, path in track(list(zip(items, paths, strict=True)), "Copying images"):
        write_copy(item, folder / path)
