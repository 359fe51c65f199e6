"""`osal export`: the labels, kept apart by who gave them, and the model."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from osal.config import comma_separated
from osal.data.images import Item, open_image
from osal.errors import OsalError, not_among
from osal.evaluation.scoring import Row
from osal.project.folder import Project
from osal.project.indexing import Indexer
from osal.project.onnx_model import write_onnx
from osal.project.prediction import judge_whole, pool_rows
from osal.simulation.prediction import COLUMNS
from osal.utils.files import numbered, require_empty, write_text
from osal.utils.progress import track
from osal.utils.tables import write_csv

FORMATS = ("csv", "folders", "imagefolder", "onnx")
SOURCES = ("person", "sure", "doubtful")


@dataclass(frozen=True)
class Exported:
    """`counts` has the number of images for each source and label; `absent` answers are on images not in the pool."""

    folder: Path
    counts: dict[str, dict[str, int]]
    absent: int


def export(
    project: str | Path,
    *,
    formats: str | Sequence[str] = "csv",
    out: str | Path | None = None,
    precision: float | None = None,
    device: str = "auto",
) -> Exported:
    """Write any of csv, folders, imagefolder and onnx to a new folder."""
    opened, wanted = Project(project, device), set(comma_separated(formats))
    folder = Path(out) if out else numbered(opened.folder / "export")
    for name in wanted - set(FORMATS):
        raise not_among("format", name, FORMATS)
    require_empty(folder)
    if wanted - {"csv"} and opened.settings.encoder == "embeddings":
        raise OsalError(f"{project} holds only embeddings, so only csv can be exported")
    if wanted & {"folders", "imagefolder"}:
        source, place = Path(opened.require_source()).resolve(), folder.resolve()
        if place.is_relative_to(source) and not place.is_relative_to(opened.folder.resolve()):
            raise OsalError(f"{folder} lies among the project's own images; choose another --out")
    judge = judge_whole(indexer := Indexer(opened), precision)
    folder.mkdir(parents=True, exist_ok=True)
    everything, counts = pool_rows(judge), {}
    for kind in SOURCES:
        rows = [row for row in everything if row["source"] == kind]
        counted = Counter(row["label"] for row in rows)
        counts[kind] = {name: counted[name] for name in (*judge.log.classes, "unknown")}
        if "csv" in wanted:
            write_csv(folder / f"{kind}.csv", COLUMNS, rows)
        # What the model is sure is junk would be most of the pool, copied for nothing.
        kept = [row for row in rows if kind != "sure" or row["label"] != "unknown"]
        if "folders" in wanted:
            _copy(
                indexer, kept, [f"{_folder_name(row['label'])}/{row['id']}" for row in kept], folder / "folders" / kind
            )
        if "imagefolder" in wanted and kept:
            _write_imagefolder(indexer, kept, folder / "imagefolder" / kind)
    answers = (each for each in judge.log.latest.values() if each.answer != "skip")
    absent = [{"id": each.id, "label": each.answer} for each in answers if not judge.pool.shows(each.digest)]
    if absent:
        write_csv(folder / "absent.csv", ("id", "label"), absent)
    if "onnx" in wanted:
        write_onnx(judge, folder / "model.onnx")
    return Exported(folder, counts, len(absent))


def _write_imagefolder(indexer: Indexer, rows: list[Row], folder: Path) -> None:
    # Numbered, since Hugging Face takes a word such as "test" in any path for the name of a split.
    names = _copy(
        indexer, rows, [f"{number}{PurePosixPath(row['id']).suffix}" for number, row in enumerate(rows)], folder
    )
    lines = ({"file_name": name} | {key: row[key] for key in COLUMNS} for name, row in zip(names, rows, strict=True))
    write_text(folder / "metadata.jsonl", "".join(json.dumps(line) + "\n" for line in lines))


def _copy(indexer: Indexer, rows: list[Row], names: list[str], folder: Path) -> list[str]:
    """Copies, never links, through which an edit would reach the originals. Returns the names that were written."""
    written = []
    for row, name in track(list(zip(rows, names, strict=True)), "Copying images"):
        item: Item = indexer.samples.items[indexer.rows[row["id"]]]
        written.append(name.replace("../", "") + ".png" * (not isinstance(item, str)))
        (folder / written[-1]).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(item, str):
            shutil.copyfile(item, folder / written[-1])
        else:
            open_image(item).save(folder / written[-1])
    return written


def _folder_name(label: str) -> str:
    """What a file system would refuse, hide or follow is written as in a URL."""
    return re.sub(r'[%/\\:*?"<>|]|^\.|\.$', lambda found: quote(found[0], safe="").replace(".", "%2E"), label)
