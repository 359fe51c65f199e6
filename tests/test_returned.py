"""osal's own output: only what a person changed in it becomes an answer, and nothing of theirs is overwritten."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import read_csv
from projects import (
    by_name,
    exchange_names,
    quick_project,
    scene,
    shown_in,
    stored,
    with_metadata,
    write_answers,
    write_rows,
    write_scenes,
)

import osal
from osal import OsalError
from osal.project.copies import distinct, file_name
from osal.project.exchange.entry import Entry
from osal.project.folder import ProjectFolder
from osal.project.imports.draft import ImportOptions
from osal.project.imports.importing import import_entries

FIRST = {
    f"day {index % 2}/{name}-{index}.png": shown_in(f"{name}-")
    for name in ("ant", "bee", "cat", "dog", "eel")
    for index in range(3)
}
ANSWERED = "day 0/ant-0.png"
OPEN = "day 0/bee-4.png"
OTHER = "day 0/cat-4.png"


@pytest.fixture
def project(tmp_path):
    project = quick_project(tmp_path / "project", write_scenes(tmp_path / "photos", 10))
    osal.import_answers(project, write_answers(tmp_path / "first.csv", FIRST.items()))
    return project


def predicted(project, changes, *source):
    osal.predict(project, *source, out=project / "labels.csv")
    return [row | {"label": changes.get(row["id"], row["label"])} for row in read_csv(project / "labels.csv")]


def returned(project, rows, columns=None, **options):
    return osal.import_answers(project, write_rows(project / "back.csv", rows, columns), **options)


def test_two_corrected_rows_are_two_answers(project, osal_command):
    changes = {OPEN: "ant", ANSWERED: "cat"}
    file = write_rows(project / "back.csv", predicted(project, changes))
    output = osal_command("import", project, file)[1]
    assert "2 new answers, 0 known already" in output and "58 labels are as osal wrote them" in output
    assert stored(project) == FIRST | changes
    again = osal.import_answers(project, file, overwrite=True)
    assert (again.new, again.unchanged) == (0, 2)


def test_after_retraining_renaming_sorting_rounding_and_renumbering(project, tmp_path):
    rows = predicted(project, {OPEN: "cat"})
    later = {ANSWERED: "unknown", "day 1/fox-1.png": "ant"}
    osal.import_answers(project, write_answers(tmp_path / "later.csv", later.items()), overwrite=True)
    for old, new in [("ant", "x"), ("bee", "ant"), ("x", "bee")]:
        osal.edit(project, rename={old: new})
    osal.predict(project)
    exchange_names(tmp_path / "photos" / OPEN, tmp_path / "photos" / OTHER)
    before = by_name(project)
    rows = [row | {"score": f"{float(row['score']):.3f}".replace(".", ",")} for row in rows[::-1][3:]]
    assert returned(project, rows, overwrite=True).new == 1
    assert by_name(project) == before | {OTHER: "cat"}


def test_a_change_does_not_overrule_a_later_answer_unasked(project, tmp_path):
    rows = predicted(project, {ANSWERED: "bee"})
    osal.import_answers(project, write_answers(tmp_path / "later.csv", [(ANSWERED, "cat")]), overwrite=True)
    with pytest.raises(OsalError, match="but was answered 'cat'"):
        returned(project, rows)


def test_a_correction_may_return_to_an_answer_that_was_imported_before(project, tmp_path):
    osal.import_answers(project, write_answers(tmp_path / "later.csv", [(ANSWERED, "cat")]), overwrite=True)
    assert returned(project, predicted(project, {ANSWERED: "ant"})).new == 1


def test_a_mapping_makes_no_answers_of_the_model_s_labels(project):
    assert returned(project, predicted(project, {}), map={"ant": "bee"}).new == 0


def test_rows_that_were_added_or_mixed_up(project):
    rows = [row for row in predicted(project, {}) if row["id"] != OPEN]
    assert returned(project, [*rows, {"id": OPEN, "label": "cat"}]).new == 1
    with pytest.raises(OsalError, match="row 61: its numbers are not those"):
        returned(project, [*rows, rows[0] | {"id": OTHER}])


@pytest.mark.parametrize(
    ("columns", "message"),
    [(["id", "label"], "labels are the model's own"), (["id", "label", "source"], "lost the column `score`")],
)
def test_a_prediction_without_its_telling_columns_is_refused(columns, message, project):
    rows = predicted(project, {OPEN: "ant"})
    with pytest.raises(OsalError, match=f"{message}.*--checked"):
        returned(project, rows, columns)
    assert stored(project) == FIRST
    assert returned(project, rows, columns, checked=True).new == 45


def test_nor_does_it_pass_under_names_that_have_gone_to_other_images(project, tmp_path):
    rows = predicted(project, {})
    for first, second in zip(rows[:30], rows[:29:-1], strict=True):
        exchange_names(tmp_path / "photos" / first["id"], tmp_path / "photos" / second["id"])
    with pytest.raises(OsalError, match="labels are the model's own"):
        returned(project, rows, ["id", "label"], current_names=True, overwrite=True)


def test_a_person_s_own_labels_may_agree_with_an_earlier_prediction(project):
    rows = [row for row in predicted(project, {}) if row["source"] != "person"]
    assert returned(project, rows[:21], ["id", "label"]).new == 21


def test_a_column_of_one_s_own_beside_the_model_s(project):
    rows = predicted(project, {})
    with pytest.raises(OsalError, match="labels are the model's own"):
        returned(project, [row | {"mine": row["label"]} for row in rows], label_column="mine")
    mine = [row | {"mine": row["label"] if row["id"] == OPEN else ""} for row in rows]
    assert returned(project, mine, label_column="mine").new == 1


def test_a_batch_s_suggestions_are_no_answers(project):
    osal.query(project, project / "batch.csv", budget=10)
    with pytest.raises(OsalError, match="holds the model's labels"):
        osal.import_answers(project, project / "batch.csv", label_column="suggestion")


def test_another_project_s_output_is_refused_but_for_its_person_s_part(project, tmp_path):
    exported = osal.export(project, formats="csv,folders,imagefolder", out=tmp_path / "export").folder
    other = quick_project(tmp_path / "other", tmp_path / "photos")
    osal.predict(project, out=tmp_path / "labels.csv")
    parts = [path for path in exported.glob("*folder*/*") if path.name in ("sure", "doubtful")]
    for path in [tmp_path / "labels.csv", exported, exported / "folders", exported / "imagefolder", *parts]:
        with pytest.raises(OsalError, match="no record of writing them"):
            osal.import_answers(other, path)
    for part in ("person.csv", "folders/person", "imagefolder/person"):
        assert osal.import_answers(other, exported / part).new == len(FIRST)
        assert by_name(other) == FIRST
        osal.undo_import(other)
    assert osal.import_answers(other, tmp_path / "labels.csv", checked=True).new == 60


def test_a_prediction_of_other_images_answers_no_namesake(project, tmp_path):
    elsewhere = write_scenes(tmp_path / "elsewhere", 5, seed=5)
    shutil.copy(tmp_path / "photos" / OTHER, elsewhere / "copy.png")
    with pytest.raises(OsalError, match="from another source"):
        returned(project, predicted(project, {OPEN: "ant"}, elsewhere))
    returned(project, predicted(project, {"copy.png": "skip"}, elsewhere))
    assert by_name(project) == FIRST | {OTHER: "skip"}


def test_predictions_from_memory_are_as_safe_as_the_file(project):
    rows = [row | {"label": "ant"} if row["id"] == OPEN else row for row in osal.predict(project).rows]
    cells = [{name: str(value) for name, value in row.items()} for row in rows]
    entries = [Entry(f"row {number}", row["id"], row["label"], cells=row) for number, row in enumerate(cells)]
    with pytest.raises(OsalError, match="labels are the model's own"):
        bare = [Entry(each.where, each.image, each.answer) for each in entries]
        import_entries(ProjectFolder(project), bare, "a dict", ImportOptions())
    assert import_entries(ProjectFolder(project), entries, "a table", ImportOptions()).new == 1


@pytest.mark.parametrize("part", ["", "folders", "folders/{}"])
def test_files_moved_between_exported_folders(part, project, tmp_path):
    exported = osal.export(project, formats="csv,folders,imagefolder").folder
    (copy,) = exported.glob(f"folders/*/*/{OPEN}")
    source = copy.parents[2]
    (source / "unknown").mkdir(exist_ok=True)
    with_metadata(copy.rename(source / "unknown/renamed.png"), Rating=1)
    osal.edit(project, rename={"cat": "kitten"})
    before = by_name(project)
    assert osal.import_answers(project, exported / part.format(source.name)).new == 1
    assert by_name(project) == before | {OPEN: "unknown"}
    scene(0, np.random.default_rng(9)).save(source / "unknown/renamed.png")
    with pytest.raises(OsalError, match="held no such image"):
        osal.import_answers(project, source)


def test_class_folders_copied_out_of_an_export_are_refused(project, tmp_path):
    exported = osal.export(project, formats="folders").folder
    for source in (exported / "folders").glob("[sd]*"):
        shutil.copytree(source, tmp_path / "mine", dirs_exist_ok=True)
    with pytest.raises(OsalError, match="labels are the model's own"):
        osal.import_answers(project, tmp_path / "mine")


def test_an_edited_imagefolder_and_edited_tables(project, tmp_path):
    removed = "day 1/cat-1.png"
    (tmp_path / "photos" / removed).unlink()
    exported = osal.export(project, formats="csv,imagefolder").folder
    folder = exported / "imagefolder/person"
    first, second, *rest = map(json.loads, (folder / "metadata.jsonl").read_text().splitlines())
    (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, [first | {"label": "cat"}, second, *rest])))
    (folder / "bee").mkdir()
    (folder / second["file_name"]).rename(folder / "bee" / second["file_name"])
    write_rows(exported / "absent.csv", [{"id": removed, "label": "ant"}])
    *kept, last = read_csv(exported / "person.csv")
    write_rows(exported / "person.csv", [*kept, last | {"label": "skip"}])
    osal.import_answers(project, exported)
    assert stored(project) == FIRST | {first["id"]: "cat", second["id"]: "bee", removed: "ant", last["id"]: "skip"}


def test_arrays_are_exported_as_files_and_come_back(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "pool.npz", train_images=[np.array(scene(row % 3, rng)) for row in range(12)])
    project = quick_project(tmp_path / "p", tmp_path / "pool.npz")
    osal.import_answers(project, write_answers(tmp_path / "a.csv", [("0", "ant"), ("1", "bee")]))
    person = osal.export(project, formats="folders").folder / "folders/person"
    (person / "ant/0.png").rename(person / "bee/0.png")
    osal.import_answers(project, person.parent)
    assert stored(project) == {"0": "bee", "1": "bee"}


def test_predict_overwrites_only_its_own_unedited_file(project, tmp_path, monkeypatch):
    out = tmp_path / "labels.csv"
    osal.predict(project, out=out)
    osal.import_answers(project, write_answers(tmp_path / "later.csv", [(OPEN, "cat")]))
    osal.predict(project, out=out)
    monkeypatch.setenv("OSAL_CACHE", str(tmp_path / "empty"))
    osal.predict(project, out=out)
    out.write_bytes(out.read_bytes().replace(b",cat,", b",ant,", 1))
    osal.query(project, tmp_path / "batch.csv", budget=5)
    for path in (out, tmp_path / "batch.csv", tmp_path / "later.csv"):
        before = path.read_bytes()
        with pytest.raises(OsalError, match="may hold answers"):
            osal.predict(project, out=path)
        assert path.read_bytes() == before


def test_a_skipped_image_is_never_sure(project, tmp_path, monkeypatch):
    monkeypatch.setattr("osal.project.prediction.SURE", 0)
    osal.import_answers(project, write_answers(tmp_path / "skip.csv", [(OPEN, "skip")]))
    for source in (None, tmp_path / "photos"):
        assert [row["id"] for row in osal.predict(project, source).rows if row["source"] == "doubtful"] == [OPEN]
    assert [row["id"] for row in read_csv(osal.export(project).folder / "doubtful.csv")] == [OPEN]


def test_a_folder_export_holds_every_image_whatever_their_names(tmp_path):
    rng = np.random.default_rng(0)
    names = ["a.png", "A.png", "../a.png", "sub/../../up/a.png", "up/a.png", "a (2).png", str(tmp_path / "far.png")]
    (tmp_path / "list/sub").mkdir(parents=True)
    for name in names:
        (tmp_path / "list" / name).parent.mkdir(exist_ok=True)
        scene(0, rng).save(tmp_path / "list" / name)
    project = quick_project(tmp_path / "p", write_rows(tmp_path / "list/all.csv", [{"path": name} for name in names]))
    osal.import_answers(
        project, write_answers(tmp_path / "a.csv", [(name, "ant") for name in ProjectFolder(project).ready()])
    )
    copies = list((osal.export(project, formats="folders").folder / "folders/person/ant").rglob("*.png"))
    assert len({str(path).lower() for path in copies}) == len(names)
    assert {path.read_bytes() for path in copies} == {Path(tmp_path, "list", name).read_bytes() for name in names}


def test_no_copy_takes_the_place_of_another_or_of_a_folder():
    pixels = np.zeros((1, 1))
    names = [file_name("a", pixels), file_name("a.png", "file"), file_name("C:\\.b", pixels), "A.PNG/c.png"]
    assert distinct(names) == ["a (2).png", "a (3).png", "C_/_b.png", "A.PNG/c.png"]


def test_a_project_among_its_images_does_not_take_in_its_exports(tmp_path):
    project = quick_project(write_scenes(tmp_path / "photos", 4) / "project", tmp_path / "photos")
    osal.import_answers(project, write_answers(tmp_path / "first.csv", FIRST.items()))
    osal.export(project, formats="folders")
    assert osal.embed(project).images == 24
