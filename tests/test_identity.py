"""An answer stays with what an image shows, whatever becomes of its file."""

import io
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from helpers import read_csv
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from projects import (
    by_name,
    play,
    quick_project,
    scene,
    shown_in,
    with_metadata,
    write_answers,
    write_rows,
)

import osal
from osal import OsalError
from osal.data.identity import picture_digest
from osal.models.embedder import Embedder
from osal.project.folder import ProjectFolder
from osal.project.pool import ProjectPool
from osal.storage.migrations import FORMAT_1

ANT = "day 0/ant-0.png"
BEE = "day 0/bee-0.png"


def encoded(seed, format, **options):
    file = io.BytesIO()
    scene(0, np.random.default_rng(seed)).save(file, format, **options)
    return file.getvalue()


def watch_embedding(monkeypatch):
    embedded = []
    embed = Embedder.inputs
    monkeypatch.setattr(Embedder, "inputs", lambda self, samples: embedded.extend(samples.ids) or embed(self, samples))
    return embedded


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("WEBP", {}),
        ("TIFF", {}),
        ("TIFF", {"compression": "tiff_lzw"}),
    ],
)
def test_metadata_is_no_part_of_a_picture(format, options):
    exif = Image.Exif()
    exif.update({274: 6, 315: "an artist"})
    bare = encoded(0, format, **options)
    tagged = encoded(0, format, exif=exif, icc_profile=b"\xff\xd9" * 9, comment=b"\xff\xda", **options)
    assert bare != tagged
    assert picture_digest(bare) == picture_digest(tagged) == picture_digest(tagged + b"a trailer \xff\xd9")
    assert picture_digest(bare) != picture_digest(encoded(1, format, **options))


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF"]), st.integers(1, 200), st.binary(max_size=20))
@pytest.mark.filterwarnings("ignore")
def test_a_broken_file_has_a_digest_of_its_own(format, length, tail):
    whole = encoded(0, format)
    assert picture_digest(whole[:length][: len(whole) // 2] + tail) != picture_digest(whole)


def test_edited_metadata_keeps_an_answer_and_an_open_question(project, monkeypatch):
    photos = project.parent / "photos"
    osal.import_answers(project, write_answers(project / "a.csv", [(ANT, "ant")]))
    (asked,) = osal.query(project, project / "batch.csv", budget=1).questions
    before = ProjectPool(ProjectFolder(project), ProjectFolder(project).log())
    embedded = watch_embedding(monkeypatch)
    with_metadata(photos / ANT, Orientation=6)
    with_metadata(photos / asked.id, Artist="someone")
    (photos / ANT).rename(photos / "turned.png")
    assert by_name(project) == {"turned.png": "ant"}
    after = ProjectPool(ProjectFolder(project), ProjectFolder(project).log())
    row = after.ids.index("turned.png")
    assert after.keys == before.keys and not np.allclose(after.images.inputs[row], before.images.inputs[row], atol=1e-3)
    assert sorted(embedded) == sorted(["turned.png", asked.id])
    assert osal.import_answers(project, write_answers(project / "b.csv", [(asked.id, "cat")])).out == 0
    (project / "images.db").unlink()
    assert by_name(project) == {"turned.png": "ant", asked.id: "cat"}


def test_renumbered_files_of_one_size_and_time_keep_their_answers(tmp_path, monkeypatch):
    monkeypatch.setattr("osal.data.digests.SETTLED", 0)
    photos = tmp_path / "photos"

    def unpack(order):
        shutil.rmtree(photos, ignore_errors=True)
        photos.mkdir()
        for number, label in enumerate(order):
            scene(label, np.random.default_rng(label)).save(photos / f"{number}.bmp")
            os.utime(photos / f"{number}.bmp", (10**9, 10**9))

    unpack([0, 1, 2])
    project = quick_project(tmp_path / "p", photos)
    osal.import_answers(project, write_answers(tmp_path / "a.csv", [("0.bmp", "ant"), ("1.bmp", "bee")]))
    unpack([2, 0, 1])
    assert by_name(project) == {"1.bmp": "ant", "2.bmp": "bee"}
    with pytest.raises(OsalError, match=r"row 2: 0\.bmp has been the name of 2 different images .*--current-names"):
        osal.import_answers(project, tmp_path / "a.csv", overwrite=True)
    osal.import_answers(project, write_answers(tmp_path / "b.csv", [("0.bmp", "cat")]), current_names=True)
    assert by_name(project) == {"0.bmp": "cat", "1.bmp": "ant", "2.bmp": "bee"}


def test_a_row_reaches_the_image_that_its_batch_asked_about(project):
    photos = project.parent / "photos"
    osal.query(project, project / "first.csv", budget=1)
    (first,) = read_csv(project / "first.csv")
    (photos / first["id"]).rename(photos / "moved.png")
    scene(5, np.random.default_rng(9)).save(photos / first["id"])
    osal.query(project, project / "second.csv", budget=200)
    (second,) = [row for row in read_csv(project / "second.csv") if row["id"] == first["id"]]
    bare = write_answers(project / "bare.csv", [(first["id"], "bee")])
    with pytest.raises(OsalError, match="2 different images"):
        osal.import_answers(project, bare)
    osal.import_answers(project, write_rows(project / "first.csv", [first | {"label": "ant"}]))
    assert by_name(project) == {"moved.png": "ant"}
    with pytest.raises(OsalError, match="2 different images"):
        osal.import_answers(project, write_rows(project / "old.csv", [first | {"label": "ant", "round": ""}]))
    osal.import_answers(project, bare)
    assert by_name(project) == {"moved.png": "ant", second["id"]: "bee"}


def test_examples_and_removed_images_outlive_the_catalogue(project, tmp_path):
    (tmp_path / "examples/cat").mkdir(parents=True)
    scene(2, np.random.default_rng(9)).save(tmp_path / "examples/cat/1.png")
    osal.import_answers(project, tmp_path / "examples")
    removed = play(project, shown_in, budget=20)[0]["id"]
    shutil.rmtree(tmp_path / "examples")
    (project.parent / "photos" / removed).unlink()
    (project / "images.db").unlink()
    osal.embed(project)
    pool = ProjectPool(ProjectFolder(project), ProjectFolder(project).log())
    assert {pool.ids[row] for row in np.flatnonzero(~pool.is_present)} == {"examples/cat/1.png", removed}


def as_format_1(project, answers):
    """Replace a project's store by one of format 1, with these (id, answer, source) rows."""
    files = ProjectFolder(project).catalogue.files()
    with closing(sqlite3.connect(project / "osal.db")) as database:
        facts = database.execute("SELECT * FROM facts").fetchall()
    (project / "osal.db").unlink()
    with closing(sqlite3.connect(project / "osal.db")) as database, database:
        database.executescript(";".join([*FORMAT_1, "PRAGMA user_version = 1"]))
        database.executemany("INSERT INTO facts VALUES (?, ?)", facts)
        rows = [(name, files[name].digest, answer, source) for name, answer, source in answers]
        database.executemany("INSERT INTO answers VALUES (NULL, 0, ?, ?, ?, ?)", rows)
    with closing(sqlite3.connect(project / "images.db")) as database, database:
        database.execute("UPDATE files SET stamp = '1 1'")


def test_files_of_format_1_that_differ_only_in_metadata_keep_both_answers(project, monkeypatch):
    photos = project.parent / "photos"
    with_metadata(shutil.copy(photos / ANT, photos / "twin.png"), Artist="someone")
    osal.embed(project)
    answers = {ANT: "ant", "twin.png": "cat", BEE: "bee"}
    as_format_1(project, [(name, answer, "page") for name, answer in answers.items()])
    embedded = watch_embedding(monkeypatch)
    assert (by_name(project), embedded) == (answers, [])
    for name in answers:
        with_metadata(photos / name, Rating=5)
    assert by_name(project) == answers


def test_an_import_of_format_1_is_taken_back_through_its_renames(project):
    osal.edit(project, rename={"ant": "emmet", "bee": "wasp"})
    with closing(sqlite3.connect(project / "osal.db")) as database, database:
        renames = '[[0, "ant", "emmet"], [0, "bee", "wasp"]]'
        database.execute("UPDATE facts SET value = ? WHERE name = 'renames'", [renames])
    imported = [(ANT, "bee", "import"), (BEE, "bee", "import")]
    as_format_1(project, [(ANT, "ant", "page"), *imported, (ANT, "wasp", "edit"), (BEE, "wasp", "edit")])
    assert by_name(project) == {ANT: "wasp", BEE: "wasp"}
    osal.undo_import(project)
    assert by_name(project) == {ANT: "emmet"}
