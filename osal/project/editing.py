"""`osal edit`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from osal.config import comma_separated
from osal.project.folder import ProjectFolder, whereabouts
from osal.utils.calls import public


@public
def edit(
    project: str | Path,
    *,
    add: str | Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    merge: Mapping[str, str] | None = None,
    data: str | Path | None = None,
    recall: bool = False,
) -> dict[str, int]:
    """Change the classes, say where the images are now, or take back the batches that are out; all of it, or none.

    Args:
        project: The project's folder.
        add: New classes.
        rename: The new name for each old one. Old names stay valid in imports.
        merge: The class, or "unknown", that takes over each of these classes' answers.
        data: Where the images are now.
        recall: Whether the images of open batches may be proposed again.

    Returns:
        The number of answers for each class, for "unknown" and for "skip".

    Example:
        >>> osal.edit("album", add=["horn"], rename={"golf": "golf ball"})
        {'church': 8, 'golf ball': 8, 'horn': 0, 'unknown': 8, 'skip': 0}
    """
    opened = ProjectFolder(project)
    with opened.writing() as log:
        for name in comma_separated(add):
            log.add_class(name)
        for old, new in (rename or {}).items():
            log.rename(old, new)
        for old, into in (merge or {}).items():
            log.merge(old, into)
        if recall:
            log.recall()
        if data:
            log.relocate(whereabouts(str(data), opened.folder))
    return opened.log().counts()
