"""The tags in "CVAT for images 1.1"."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from osal.errors import OsalError
from osal.project.exchange.entry import Entry
from osal.utils.files import LARGEST_TEXT, read_bytes, require_within


def entries(path: Path) -> list[Entry]:
    root = ElementTree.fromstring(_unzipped(path) if path.suffix.lower() == ".zip" else read_bytes(path))
    if root.tag != "annotations" or root.find("image") is None:
        raise OsalError('expected an export in the format "CVAT for images 1.1"')
    return [
        Entry(f"image {image.get('id')}", image.attrib["name"], tag.attrib["label"], is_id=False)
        for image in root.iterfind("image")
        for tag in image.iterfind("tag")
    ]


def _unzipped(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        member = archive.getinfo("annotations.xml")
        require_within(member.file_size, LARGEST_TEXT, member.filename)
        return archive.read(member)
