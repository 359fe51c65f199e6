"""The tags in "CVAT for images 1.1"."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from osal.errors import OsalError
from osal.labeling.exchange.entry import Entry


def entries(path: Path) -> list[Entry]:
    with (zipfile.Path(path, "annotations.xml") if path.suffix.lower() == ".zip" else path).open("rb") as file:
        root = ElementTree.parse(file).getroot()
    if root.tag != "annotations" or root.find("image") is None:
        raise OsalError('expected an export in the format "CVAT for images 1.1"')
    return [
        Entry(f"image {image.get('id')}", image.attrib["name"], tag.attrib["label"], is_id=False)
        for image in root.iterfind("image")
        for tag in image.iterfind("tag")
    ]
