"""`osal query`: a batch as a file for another tool."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from osal.errors import OsalError
from osal.project.answers import Issued
from osal.project.audit import draw_audit, require_whole
from osal.project.batches import next_batch
from osal.project.exchange import label_studio, table
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool
from osal.utils.calls import public

BUDGET = 100
EXHAUSTED = "nothing is left to ask: each image is answered or in a batch that is out"
OVERTAKEN = "another osal process has just asked about the same images; try again"


@public
def query(
    project: str | Path, out: str | Path, *, budget: int | None = None, audit: bool = False, device: str = "auto"
) -> Issued:
    """Write the next batch for a spreadsheet or Label Studio. Its images are not proposed again.

    Args:
        project: The project's folder.
        out: A new .csv file, or a .json file for Label Studio.
        budget: The number of images. By default it is 100, or 200 for an audit.
        audit: Whether to draw a random sample, on which `status` measures precision and recall.
        device: Where to compute.

    Returns:
        The batch, with its `round` and its `questions`.

    Example:
        >>> len(osal.query("album", "next.csv", budget=48).questions)
        48
    """
    opened = ProjectFolder(project, device)
    path = Path(out)
    for_label_studio = path.suffix.lower() == ".json"
    if path.suffix.lower() not in (".csv", ".json") or not path.parent.is_dir():
        raise OsalError(f"cannot write {path}: expected a .csv or .json file in a folder that exists")
    files = [path, label_studio.config_path(path)] if for_label_studio else [path]
    for taken in files:
        if taken.exists():
            raise OsalError(f"{taken} exists, and may hold answers; choose another --out")
    if for_label_studio and not Path(opened.require_source()).is_dir():
        raise OsalError(f"Label Studio needs a folder of images, and {opened.source} is none; write a .csv instead")
    indexer = Indexer(opened)
    with draw_batch(indexer, budget, audit=audit) as (issued, classes):
        if for_label_studio:
            label_studio.write_batch(issued, classes, Path(opened.require_source()).name, path)
        else:
            table.write_batch(issued, indexer.paths(), path)
    return issued


@contextmanager
def draw_batch(indexer: Indexer, budget: int | None, *, audit: bool) -> Iterator[tuple[Issued, list[str]]]:
    """The next batch or audit, and the classes. It is out only if the body hands it over without an error."""
    if budget is not None and budget < 1:
        raise OsalError(f"budget = {budget}: it must be at least 1")
    project = indexer.project
    waiting = indexer.catch_up()
    if audit:
        require_whole(waiting)
    log = project.log()
    pool = ProjectPool(project, log)
    batch = draw_audit(ProjectModel(pool, log), budget) if audit else next_batch(pool, log, budget or BUDGET)
    with project.writing() as log:
        issued = log.issue(batch, "file")
        if not issued:
            raise OsalError(OVERTAKEN if batch.questions else EXHAUSTED)
        yield issued, log.classes
