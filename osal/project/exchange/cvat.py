"""The tags in "CVAT for images 1.1"."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from osal.errors import OsalError
from osal.project.exchange.entry import Entry, no_class
from osal.utils.files import LARGEST_TEXT, read_bytes, require_within


def entries(path: Path, image_column: str | None, label_column: str | None) -> list[Entry]:
    """An entry for each tag. An image with shapes alone is refused, unless `label_column` asks for the tags."""
    root = ElementTree.fromstring(_unzipped(path) if path.suffix.lower() == ".zip" else read_bytes(path))
    if root.tag != "annotations" or root.find("image") is None:
        raise OsalError('expected an export in the format "CVAT for images 1.1"')
    if image_column not in (None, "name") or label_column not in (None, "tag"):
        raise OsalError("CVAT's export has no columns but `name` for the image and `tag` for the label")
    has_tags = root.find("image/tag") is not None
    found = []
    for image in root.iterfind("image"):
        where = f"image {image.get('id')}"
        tags = image.findall("tag")
        shapes = [child.tag for child in image if child.tag != "tag"]
        if shapes and not has_tags:
            raise no_class(where, shapes, "; osal reads CVAT's tags")
        if shapes and not tags and not label_column:
            raise no_class(where, shapes, "; `--label-column tag` reads the tags alone")
        found += [Entry(where, image.attrib["name"], tag.attrib["label"], is_id=False) for tag in tags]
    return found


def _unzipped(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        member = archive.getinfo("annotations.xml")
        require_within(member.file_size, LARGEST_TEXT, member.filename)
        return archive.read(member)
