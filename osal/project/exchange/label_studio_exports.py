"""Label Studio's JSON, JSON-MIN and CSV exports.

A task has data, such as its image, and an annotation has a value for each control of the labelling config. Full JSON
keeps the two apart. The flat exports put them side by side, where a task's old `label` looks like an answer.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from osal.errors import OsalError
from osal.project.exchange.columns import chosen
from osal.project.exchange.entry import Entry, no_class
from osal.utils.tables import PATH_COLUMNS

Record = Mapping[str, Any]
Branch = tuple[str, ...]  # a class, after the classes above it in a taxonomy

IMAGE_KEYS = ("image", *PATH_COLUMNS, "image_url", "img", "url")
OWN_DATA = {"item", "rank", "round"}  # what osal adds to the tasks that it writes
FLAT_FIELDS = {
    *("id", "annotator", "annotation_id", "created_at", "updated_at"),
    *("lead_time", "agreement", "history", "state", ""),
}
REGION_KEYS = {"x", "points", "vertices", "rle"}
SKIP: Record = {"choices": ["skip"]}


@dataclass(frozen=True)
class Annotation:
    """`values` may hold the answer. `passed_over` names the kinds of what other controls hold."""

    where: str
    data: Record
    values: list[Record]
    passed_over: list[str]


def is_flat_export(header: list[str]) -> bool:
    """Whether the columns are those that Label Studio adds to an export with a row for each annotation."""
    return "annotation_id" in header or {"annotator", "lead_time"} <= set(header)


def from_json(tasks: Any, image_key: str | None, control: str | None) -> list[Entry]:
    """The answers in a JSON or JSON-MIN export."""
    if not isinstance(tasks, list):
        raise OsalError("expected Label Studio's list of tasks")
    if not all("data" in task for task in tasks):
        records = {f"record {number}": task for number, task in enumerate(tasks, 1)}
        return from_flat(records, image_key, control)
    controls = {result.get("from_name", "") for task in tasks for results in _results(task) for result in results or ()}
    if control and controls:
        control = chosen(control, sorted(controls))
    annotations = []
    for number, task in enumerate(tasks, 1):
        for results in _results(task):
            values = [SKIP] if results is None else _values_of(results, control)
            annotations.append(Annotation(f"task {task.get('id', number)}", task["data"], values, []))
    return _entries(annotations, image_key)


def from_flat(records: Mapping[str, Record], image_key: str | None, control: str | None) -> list[Entry]:
    """The answers in the records of a JSON-MIN or CSV export, which go by their places in the file."""
    if not records:
        return []
    columns = sorted({column for record in records.values() for column in record})
    image_key = image_key and chosen(image_key, columns)
    if control:
        control = chosen(control, columns)
        others = []
    else:
        others = _possible_controls(records, columns, image_key)
        control = _answer_column(others, is_own=OWN_DATA.issubset(columns))
    annotations = []
    for where, record in records.items():
        values = _values_in(record.get(control))
        passed_over = [] if values else _kinds_in(record, others)
        annotations.append(Annotation(where, record, values, passed_over))
    return _entries(annotations, image_key)


def _results(task: Record) -> Iterator[list[Record] | None]:
    """The results of each annotation, or None for one that was skipped."""
    for annotation in task.get("annotations") or task.get("completions") or ():
        is_skipped = annotation.get("was_cancelled") or annotation.get("skipped")
        yield None if is_skipped else annotation["result"]


def _values_of(results: list[Record], control: str | None) -> list[Record]:
    wanted = [result for result in results if not control or result.get("from_name") == control]
    return [result["value"] for result in wanted if "value" in result]


def _possible_controls(records: Mapping[str, Record], columns: list[str], image_key: str | None) -> list[str]:
    """The columns of a flat export, less those that are sure to be no annotator's."""
    not_controls = {*FLAT_FIELDS, *OWN_DATA, *IMAGE_KEYS, image_key}
    for record in records.values():
        if record.get("annotation_id", 0) in (None, ""):  # nobody annotated this task, so all that it holds is data
            not_controls.update(column for column, cell in record.items() if cell not in (None, ""))
    return [column for column in columns if column not in not_controls and not column.startswith("_data_")]


def _answer_column(columns: list[str], *, is_own: bool) -> str:
    if is_own and "label" in columns:  # osal's labelling config names it so, and its tasks hold no label
        return "label"
    if "choice" in columns and "label" not in columns:  # Label Studio's template names it so
        return "choice"
    if len(columns) > 1:
        names = " and ".join(map(repr, columns))
        raise OsalError(f"cannot tell which of {names} holds the annotator's answers; name it with --label-column")
    return columns[0] if columns else ""


def _values_in(cell: Any) -> list[Record]:
    """A cell of a flat export, in the form of full JSON. One choice is plain text; CSV holds the rest as JSON."""
    if isinstance(cell, str) and cell.startswith(('{"', '[{"', '["')):
        cell = json.loads(cell)
    if isinstance(cell, list):
        return [value for part in cell for value in _values_in(part)]
    if isinstance(cell, dict):
        return [cell]
    return [] if cell is None or not str(cell).strip() else [{"choices": [cell]}]


def _kinds_in(record: Record, columns: list[str]) -> list[str]:
    """The kinds of annotation in these columns. Plain text may be the task's data, so it is not among them."""
    values = [value for column in columns for value in _values_in(record.get(column))]
    return [_other_kind(value) or "taxonomy" for value in values if _is_region(value) or "taxonomy" in value]


def _entries(annotations: list[Annotation], image_key: str | None) -> list[Entry]:
    answers = [(annotation, branch) for annotation in annotations for branch in _answers(annotation)]
    leaves = Counter(branch[-1] for branch in {branch for _, branch in answers})
    entries = []
    for annotation, branch in answers:
        answer = branch[-1] if leaves[branch[-1]] == 1 else "/".join(branch)  # cat/other is not dog/other
        entries.append(_entry(annotation, answer, image_key))
    return entries


def _answers(annotation: Annotation) -> list[Branch]:
    branches = [branch for value in annotation.values for branch in _branches(value)]
    kinds = [*filter(None, map(_other_kind, annotation.values)), *annotation.passed_over]
    if kinds and not branches:
        raise no_class(annotation.where, kinds, "; osal reads Choices and Taxonomy, and --label-column names one")
    parents = {branch[:depth] for branch in branches for depth in range(len(branch))}
    return [branch for branch in branches if branch not in parents]


def _branches(value: Record) -> list[Branch]:
    if _is_region(value):
        return []
    picks = value.get("choices") or value.get("taxonomy") or ()
    return [tuple(map(str, pick)) if isinstance(pick, list) else (str(pick),) for pick in picks if pick != []]


def _is_region(value: Record) -> bool:
    return not REGION_KEYS.isdisjoint(value)


def _other_kind(value: Record) -> str:
    """Label Studio's word for a value that is no class of the whole image; empty for one that is."""
    if _is_region(value):
        return next((key for key in value if key.endswith("labels")), "region")
    return next((key for key in value if key not in ("choices", "taxonomy")), "")


def _entry(annotation: Annotation, answer: str, image_key: str | None) -> Entry:
    data = annotation.data
    if image_key in (None, "item") and data.get("item") not in (None, ""):
        return Entry(annotation.where, str(data["item"]), answer, round=int(float(data.get("round") or 0)))
    key = chosen(image_key, data) if image_key else next((key for key in IMAGE_KEYS if key in data), None)
    if key is None:
        raise OsalError(f"{annotation.where} has no `image`; name one of {', '.join(data)} with --image-column")
    return Entry(annotation.where, "", answer).at(str(data[key]))
