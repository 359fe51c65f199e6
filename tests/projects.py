"""Small projects, and a person who knows the answers."""

import csv
import io
import zlib

import numpy as np
import torch
from conftest import CLASSES, QUICK, blobs
from helpers import read_csv
from PIL import ExifTags, Image

import osal
from osal.project.folder import ProjectFolder

WANTED = CLASSES[:3]


def scene(label, rng):
    """The class's colour beside random patches, so that no two images are near-copies."""
    patches = rng.integers(0, 256, (4, 4, 3))
    patches[:3] = 40 + 170 * np.array([(label + 1) >> bit & 1 for bit in range(3)]) + rng.integers(-35, 35, (3, 4, 3))
    return Image.fromarray(patches.astype(np.uint8)).resize((48, 32), Image.Resampling.NEAREST)


def write_scenes(folder, per_class=20, seed=0):
    """Each file's name gives its class away to the tests: `day 1/cat-3.png`."""
    rng = np.random.default_rng(seed)
    for label, name in enumerate(CLASSES):
        for index in range(per_class):
            (folder / f"day {index % 2}").mkdir(parents=True, exist_ok=True)
            scene(label, rng).save(folder / f"day {index % 2}/{name}-{index}.png")
    return folder


def shown_in(name, wanted=WANTED):
    return next((each for each in wanted if f"{each}-" in name), "unknown")


def embedded_project(folder, per_class=150, wanted=WANTED, noise=0.7):
    """A project on embeddings, and the class of each id."""
    embeddings, labels = blobs(per_class, 1, noise)
    np.savez(folder / "pool.npz", train_embeddings=embeddings)
    osal.init(folder / "project", folder / "pool.npz", wanted)
    return folder / "project", {str(row): CLASSES[label] for row, label in enumerate(labels)}


def quick_project(folder, data, classes=WANTED, **options):
    """A project on images, whose encoder and training take next to no time."""
    encoder = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(4), torch.nn.Flatten())
    osal.init(folder, data, classes, encoder=encoder, image_size=16, learner="plain", **QUICK, **options)
    return folder


def with_metadata(path, **tags):
    """Put EXIF tags into a PNG, as a photo manager does: the coded picture is left alone."""
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
    chunk = b"eXIf" + exif.tobytes().removeprefix(b"Exif\0\0")
    framed = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    content = path.read_bytes()
    path.write_bytes(content[:33] + framed + content[33:])


def exchange_names(first, second):
    between = first.rename(first.with_name("between"))
    second.rename(first)
    between.rename(second)


def write_rows(path, rows, columns=None):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def by_name(project):
    """The answer for each file that is there now."""
    osal.embed(project)
    opened = ProjectFolder(project)
    log = opened.log()
    return {name: log.answer(file.key) for name, file in opened.ready().items() if file.key in log.latest}


def write_answers(path, answers):
    text = io.StringIO()
    csv.writer(text).writerows([("id", "label", "round"), *answers])
    path.write_text(text.getvalue(), encoding="utf-8", newline="")
    return path


def play(project, answer, **options):
    """Query a batch and answer all of it. Returns its rows."""
    path = project.parent / f"batch-{len(ProjectFolder(project).log().batches)}.csv"
    osal.query(project, path, **options)
    rows = read_csv(path)
    osal.import_answers(project, write_answers(path, [(row["id"], answer(row["id"]), row["round"]) for row in rows]))
    return rows


def stored(project):
    return {each.id: each.answer for each in ProjectFolder(project).log().latest.values()}
