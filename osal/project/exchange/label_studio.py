"""Label Studio's tasks, its labelling config, and its JSON, JSON-MIN and CSV exports."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from osal.errors import OsalError
from osal.project.answers import Issued
from osal.project.exchange.entry import Entry
from osal.utils.files import write_text

# What a flat export holds besides the answer, whose column is named by the labelling config.
FIELDS = {
    *("id", "image", "item", "rank", "round", "annotator", "annotation_id"),
    *("created_at", "updated_at", "lead_time", "agreement", "history", "state", ""),
}


def write_batch(batch: Issued, classes: list[str], folder_name: str, out: Path) -> None:
    """Ranked tasks, and beside them the labelling config. Label Studio serves the folder's parent as its root."""
    tasks = []
    for rank, question in enumerate(batch.questions, 1):
        image = "/data/local-files/?d=" + quote(f"{folder_name}/{question.id}")
        value = {"choices": [question.suggestion]}
        result = {"from_name": "label", "to_name": "image", "type": "choices", "value": value}
        # Label Studio can order tasks by this score.
        prediction = {"model_version": "osal", "score": 1 - (rank - 1) / len(batch.questions), "result": [result]}
        data = {"image": image, "item": question.id, "rank": rank, "round": batch.round}
        tasks.append({"data": data, "predictions": [prediction] if question.suggestion else []})
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="image", value="$image")
    choices = ElementTree.SubElement(view, "Choices", name="label", toName="image", choice="single")
    for name in (*classes, "unknown"):
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    write_text(config_path(out), ElementTree.tostring(view, "unicode") + "\n")
    write_text(out, json.dumps(tasks, indent=1))


def config_path(tasks: Path) -> Path:
    return tasks.with_suffix(".xml")


def from_json(tasks: Any) -> list[Entry]:
    if not isinstance(tasks, list):
        raise OsalError("expected Label Studio's list of tasks")
    if not all("data" in task for task in tasks):
        return from_flat({f"record {number}": task for number, task in enumerate(tasks, 1)})
    return [
        _entry(f"task {task.get('id', number)}", task["data"], answer)
        for number, task in enumerate(tasks, 1)
        for annotation in task.get("annotations") or task.get("completions") or ()
        for answer in _choices(annotation)
    ]


def from_flat(records: Mapping[str, Mapping[str, Any]]) -> list[Entry]:
    others = {key for record in records.values() for key in record} - FIELDS
    columns = others & {"label"} or others & {"choice"} or others
    if len(columns) > 1:
        raise OsalError(f"cannot tell which of {', '.join(sorted(columns))} holds the answers; export JSON instead")
    entries = []
    for column in columns:
        for where, record in records.items():
            cell = record.get(column) or ""
            cell = json.loads(cell) if str(cell).startswith('{"choices"') else cell
            answers = cell["choices"] if isinstance(cell, dict) else [cell] * bool(str(cell).strip())
            entries += [_entry(where, record, answer) for answer in answers]
    return entries


def _choices(annotation: Mapping[str, Any]) -> Iterator[str]:
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        yield "skip"
        return
    for result in annotation["result"]:
        yield from result.get("value", {}).get("choices", ())


def _entry(where: str, data: Mapping[str, Any], answer: Any) -> Entry:
    if data.get("item") not in (None, ""):
        return Entry(where, str(data["item"]), str(answer), round=int(float(data.get("round") or 0)))
    # Tasks that osal did not write: a file in local storage, or an upload, which has lost its folder.
    path = unquote(data["image"].rpartition("?d=")[2])
    return Entry(where, re.sub(r".*\bupload/\d+/[0-9a-f]{8}-", "", path), str(answer), is_id=False)
