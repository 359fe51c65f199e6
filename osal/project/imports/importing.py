"""`osal import`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from osal.errors import OsalError
from osal.project.exchange.entry import Entry
from osal.project.folder import ProjectFolder
from osal.project.imports.applying import Imported, apply
from osal.project.imports.draft import Draft, ImportOptions
from osal.project.imports.paths import add_path
from osal.project.imports.returning import add_table, require_no_copy
from osal.storage.database import is_writable
from osal.utils.calls import public


@public
def import_answers(
    project: str | Path,
    file: str | Path,
    *,
    overwrite: bool = False,
    checked: bool = False,
    current_names: bool = False,
    image_column: str | None = None,
    label_column: str | None = None,
    map: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    ignore_rows: str | int | Sequence[str | int] = (),
    device: str = "auto",
) -> Imported:
    """Take in the answers of a file: all of them, or none.

    Of a prediction or an export that the project wrote, only what a person changed is taken.

    Args:
        project: The project's folder.
        file: A CSV file, an export of Label Studio, CVAT or osal, or examples in class folders.
        overwrite: Whether the file overrules stored answers. Otherwise a contradiction is refused.
        checked: Whether a person has checked every label, so that the model's labels count as answers too.
        current_names: Whether names mean the files that have them now, where other images had them before.
        image_column: The column that names the images.
        label_column: The column that holds the answers.
        map: The project's class, "unknown" or "skip" for each label that the file spells otherwise.
        ignore: Labels or tags to pass over.
        ignore_rows: Rows to pass over, each by its number or its image's name.
        device: Where to embed images that are new to the project.

    Returns:
        The counts of what was stored, known already and left out.

    Example:
        >>> osal.import_answers("album", "german.csv", map={"Kirche": "church"}).new
        2
    """
    options = ImportOptions(
        overwrite=overwrite,
        checked=checked,
        current_names=current_names,
        image_column=image_column,
        label_column=label_column,
        map=map or {},
        ignore=[ignore] if isinstance(ignore, str) else ignore,
        ignore_rows=[ignore_rows] if isinstance(ignore_rows, str | int) else ignore_rows,
    )
    opened = ProjectFolder(project, device)
    path = Path(file)
    if not path.exists():
        raise OsalError(f"there is no file {path}")
    draft = _begin(opened, str(path), options)
    add_path(draft, path)
    return _finish(draft)


def import_entries(project: ProjectFolder, entries: Sequence[Entry], name: str, options: ImportOptions) -> Imported:
    """Take in answers from memory, under the rules for a CSV file. `name` stands for them in messages and lists.

    An entry from a table carries its whole row in `cells`, as text under lower-case column names, with an empty text
    for a missing value. That is how the project's own predictions are recognised.
    """
    draft = _begin(project, name, options)
    add_table(draft, draft.without_ignored_rows(entries))
    return _finish(draft)


def _begin(project: ProjectFolder, name: str, options: ImportOptions) -> Draft:
    if not is_writable(project.folder):
        raise OsalError(f"{project.folder} is read-only, so it cannot take answers")
    return Draft(project, name, options)


def _finish(draft: Draft) -> Imported:
    if not draft.is_from_tool:
        require_no_copy(draft)
    return apply(draft)
