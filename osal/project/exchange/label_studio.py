"""A batch as Label Studio's tasks, with their labelling config."""

import json
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from osal.project.answers import Issued
from osal.utils.files import write_text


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
    """Where the labelling interface for this file of tasks is written."""
    return tasks.with_suffix(".xml")
