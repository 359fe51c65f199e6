"""`osal query`: a batch as a file for another tool."""

from pathlib import Path

from osal.errors import OsalError
from osal.project.answers import Issued
from osal.project.audit import draw_audit, require_whole
from osal.project.batches import next_batch
from osal.project.decisions import Judge
from osal.project.exchange import label_studio, table
from osal.project.folder import Project
from osal.project.indexing import Indexer
from osal.project.pool import ProjectPool

EXHAUSTED = "nothing is left to ask: each image, or a near-copy of it, is answered or in a batch that is out"
OVERTAKEN = "another osal process has just asked about the same images; try again"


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
        >>> len(osal.query("album", "batch.csv", budget=48).questions)
        48
    """
    opened = Project(project, device)
    path = Path(out)
    for_label_studio = path.suffix.lower() == ".json"
    if path.suffix.lower() not in (".csv", ".json") or not path.parent.is_dir():
        raise OsalError(f"cannot write {path}: expected a .csv or .json file in a folder that exists")
    for taken in [path, *([label_studio.config_path(path)] if for_label_studio else [])]:
        if taken.exists():
            raise OsalError(f"{taken} exists, and may hold answers; choose another --out")
    if budget is not None and budget < 1:
        raise OsalError(f"budget = {budget}: it must be at least 1")
    indexer = Indexer(opened)
    paths = {
        name: item
        for name, item in zip(indexer.samples.ids, indexer.samples.items, strict=True)
        if isinstance(item, str)
    }
    if for_label_studio and not Path(opened.require_source()).is_dir():
        raise OsalError(f"Label Studio needs a folder of images, and {opened.source} is none; write a .csv instead")
    waiting = indexer.catch_up()
    if audit:
        require_whole(waiting)
    log = opened.log()
    pool = ProjectPool(opened, log)
    batch = draw_audit(Judge(pool, log), budget) if audit else next_batch(pool, log, budget or opened.settings.budget)
    with opened.writing() as log:  # if the file cannot be written, nothing is out
        if not (issued := log.issue(batch, "file")):
            raise OsalError(OVERTAKEN if batch.questions else EXHAUSTED)
        if for_label_studio:
            label_studio.write_batch(issued, log.classes, Path(opened.require_source()).name, path)
        else:
            table.write_batch(issued, paths, path)
    return issued
