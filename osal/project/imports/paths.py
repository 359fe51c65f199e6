"""What an import finds at a path: a file of answers, examples in class folders, or any part of an export."""

import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from osal.conventions import label_names
from osal.data import readers
from osal.data.digests import digest_of
from osal.data.samples import Samples
from osal.errors import OsalError, Unreadable, naming
from osal.project import outputs
from osal.project.exchange import read_entries
from osal.project.exchange.entry import Entry
from osal.project.imports import returning
from osal.project.imports.draft import Draft, Statement, Target
from osal.project.imports.names import add_named
from osal.project.indexing import picture_of
from osal.project.outputs import SOURCES, Kind, Output, Said
from osal.utils.files import read_lines, read_text
from osal.utils.outputs import MARKER, is_output_table

METADATA = "metadata.jsonl"
EXPORT_FOLDERS = ("folders", "imagefolder")
EXPORT_TABLES = tuple(f"{name}.csv" for name in SOURCES)


def add_path(draft: Draft, path: Path, prefix: str = "") -> None:
    """State the answers at a path. `prefix` goes before each row's place, where several paths are read."""
    if path.name == METADATA:
        path = path.parent
    if path.is_file() and path.suffix.lower() != ".npz":
        _add_file(draft, path, prefix)
    elif path.is_file():
        _add_examples(draft, path)
    elif record := _record_of(draft, path, "copies"):
        _add_copies(draft, path, *record)
    elif parts := _export_parts(draft, path):
        for part in parts:
            add_path(draft, part, f"{prefix}{part.name}, ")
    elif rows := _imagefolder_rows(path, prefix):
        _add_imagefolder(draft, path, rows)
    elif path.resolve().name in ("sure", "doubtful") and not draft.options.checked:
        raise returning.unchecked_refusal(draft, returning.UNRECORDED)
    else:
        _add_examples(draft, path)


def _add_file(draft: Draft, path: Path, prefix: str) -> None:
    options = draft.options
    entries = read_entries(path, image_column=options.image_column, label_column=options.label_column)
    if prefix:
        entries = [replace(entry, where=prefix + entry.where) for entry in entries]
    entries = _with_source(draft.without_ignored_rows(entries), path.stem)
    if not any(entry.cells for entry in entries):
        add_named(draft, entries, are_tags=True)
        draft.is_from_tool = True
        return
    # An export's absent.csv has no scores to be recognised by.
    record = _record_of(draft, path, "absent") if path.name == "absent.csv" else None
    if record:
        returning.add_returned(draft, entries, [record[1]])
    else:
        returning.add_table(draft, entries)


def _with_source(entries: list[Entry], part: str) -> list[Entry]:
    """An export's tables have no column `source`. Their names say whose labels they hold."""
    if part != "person":
        return entries
    return [
        replace(entry, cells={"source": part, **entry.cells})
        if entry.cells.get("confidence") in ("1", "1.0")
        else entry
        for entry in entries
    ]


def _add_examples(draft: Draft, path: Path) -> None:
    dataset = readers.read_labelled(str(path), [*draft.log.classes, *draft.options.map])
    samples = dataset.train
    if not len(samples):
        raise OsalError(f"{path} has no labelled image: expected a folder for each class")
    draft.passed_over.update({kind: len(names) for kind, names in dataset.passed_over.items()})
    names = label_names(dataset.classes)
    ids = [f"{path.resolve().name}/{name}" for name in samples.ids]
    entries = [Entry(name, name, names[label]) for name, label in zip(ids, samples.labels, strict=True)]
    _add_images(draft, replace(samples, ids=np.array(ids, object)), draft.without_ignored_rows(entries))


def _add_images(draft: Draft, samples: Samples, entries: list[Entry]) -> None:
    """State the answers of entries that name these images, which need not be in the pool."""
    answered = [(entry, answer) for entry, answer in zip(entries, draft.answers(entries), strict=True) if answer]
    if not answered:
        return
    wanted = {entry.image for entry, _ in answered}
    keys, problems = draft.indexer.take_examples(samples[np.array([name in wanted for name in samples.ids])])
    for entry, answer in answered:
        if entry.image in problems:
            draft.complain(entry, f"it is unreadable ({problems[entry.image]})")
        else:
            draft.statements.append(Statement(entry, answer, Target(entry.image, keys[entry.image])))


def _export_parts(draft: Draft, path: Path) -> list[Path]:
    """What lies in an export, or in its folders/ or imagefolder/. Nothing for any other folder."""
    names = {child.name for child in path.iterdir() if not draft.log.meaning(child.name)}
    if names.issuperset(EXPORT_TABLES) or names.intersection(EXPORT_FOLDERS):
        return [path / name for name in (*EXPORT_TABLES, "absent.csv", *EXPORT_FOLDERS) if name in names]
    if names & {"sure", "doubtful"} or path.resolve().name in EXPORT_FOLDERS:
        return [path / name for name in SOURCES if (path / name).is_dir()]
    return []


def _record_of(draft: Draft, path: Path, kind: Kind) -> tuple[Path, Output] | None:
    """The nearest marked folder around the path, with the project's record that its marker names."""
    real = path.resolve()
    root = next((folder for folder in (real, *real.parents) if (folder / MARKER).is_file()), None)
    if not root:
        return None
    name = read_text(root / MARKER).strip()
    output = next((each for each in outputs.recall(draft.project, kind) if each.name == name), None)
    return (root, output) if output else None


def _add_copies(draft: Draft, path: Path, root: Path, output: Output) -> None:
    """Exported copies are known by their content, so they may have been moved anywhere in SOURCE/CLASS/."""
    samples = readers.read_all(str(path))
    ids = [(path.resolve().relative_to(root) / name).as_posix() for name in samples.ids]
    samples = replace(samples, ids=np.array(ids, object))
    items = dict(zip(ids, samples.items, strict=True))
    rows = {key: row for row, key in enumerate(output.keys)}
    copies: list[Entry] = []
    said: list[Said] = []
    others: list[Entry] = []
    for entry in draft.without_ignored_rows([Entry(name, name, _class_folder(name)) for name in ids]):
        row = _row_of_copy(draft, items[entry.image], output, rows)
        if not entry.answer:
            draft.complain(entry, "it lies in no class's folder")
        elif row is not None:
            copies.append(entry)
            said.append(output.said(row))
        elif draft.options.checked:
            others.append(entry)
        else:
            draft.complain(entry, "the export held no such image, so import it from a folder of examples")
    returning.add_changes(draft, copies, {output: said})
    _add_images(draft, samples, others)


def _class_folder(name: str) -> str:
    *folders, _ = name.split("/")
    if folders and folders[0] in SOURCES:
        folders.pop(0)
    return unquote(folders[0]) if folders else ""


def _row_of_copy(draft: Draft, item: str, output: Output, rows: dict[bytes, int]) -> int | None:
    try:
        digest = digest_of(item)
        if digest.hex() in output.rows:
            return output.rows[digest.hex()]
        keys = rows.keys() & draft.project.keys.showing(picture_of(item, digest))  # its metadata was edited
    except Unreadable:
        return None
    return rows[keys.pop()] if len(keys) == 1 else None


def _imagefolder_rows(path: Path, prefix: str) -> list[Entry]:
    """The rows of an exported imagefolder. A file that was moved into a folder has that folder's name as its label."""
    if not (path / METADATA).is_file():
        return []
    entries = []
    moved = {file.name: unquote(file.parent.name) for file in path.glob("[!.@]*/*")}
    with naming(path / METADATA, ValueError, AttributeError):
        for number, line in read_lines(path / METADATA).items():
            cells = {name: "" if value is None else str(value) for name, value in json.loads(line).items()}
            if not is_output_table(cells):
                return []
            label = moved.get(cells.get("file_name", ""), cells["label"])
            if label.strip():
                entries.append(Entry(f"{prefix}line {number}", cells["id"], label, cells=cells))
    return entries


def _add_imagefolder(draft: Draft, path: Path, rows: list[Entry]) -> None:
    rows = _with_source(draft.without_ignored_rows(rows), path.resolve().name)
    if found := returning.recognise(draft, rows):
        returning.add_returned(draft, rows, found)
        return
    returning.require_no_model_labels(draft, rows)
    samples = readers.read_all(str(path))
    ids = {Path(name).name: f"{path.resolve().name}/{name}" for name in samples.ids}
    entries = []
    for entry in rows:
        if name := ids.get(entry.cells.get("file_name", "")):
            entries.append(replace(entry, image=name))
        else:
            draft.complain(entry, "its file is missing")
    named = [f"{path.resolve().name}/{name}" for name in samples.ids]
    _add_images(draft, replace(samples, ids=np.array(named, object)), entries)
