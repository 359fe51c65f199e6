"""An import's counts, its options, and taking it back."""

import numpy as np
import pytest
from projects import by_name, scene, stored, write_answers

import osal
from osal import OsalError
from osal.project.folder import ProjectFolder

ANT = "day 0/ant-0.png"
BEE = "day 0/bee-0.png"
CAT = "day 0/cat-0.png"


def imported(project, name, answers, **options):
    done = osal.import_answers(project, write_answers(project / name, answers.items()), **options)
    return done.new, done.unchanged, done.overruled


def tagged(project, *tags, **options):
    text = "".join(f'<tag label="{tag}"/>' for tag in tags)
    (project / "cvat.xml").write_text(f'<annotations><image id="0" name="{ANT}">{text}</image></annotations>')
    return osal.import_answers(project, project / "cvat.xml", **options)


def test_a_row_that_disagrees_with_the_store_is_never_known_already(project):
    assert imported(project, "a.csv", {ANT: "ant", BEE: "bee"}) == (2, 0, 0)
    assert imported(project, "b.csv", {ANT: "cat"}, overwrite=True) == (1, 0, 0)
    assert imported(project, "a.csv", {ANT: "ant", BEE: "bee"}) == (0, 1, 1)
    assert imported(project, "c.csv", {ANT: "skip"}) == (0, 0, 1)
    assert imported(project, "c.csv", {ANT: "skip"}, overwrite=True) == (1, 0, 0)
    osal.edit(project, merge={"bee": "cat"})
    osal.edit(project, add="bee")
    with pytest.raises(OsalError, match="is 'bee', but was answered 'cat'"):
        imported(project, "a.csv", {BEE: "bee"})
    assert imported(project, "a.csv", {ANT: "ant", BEE: "bee"}, overwrite=True) == (2, 0, 0)
    assert stored(project) == {ANT: "ant", BEE: "bee"}


def test_an_import_is_taken_back_and_later_answers_stand(project, osal_command):
    imported(project, "a.csv", {ANT: "ant"})
    imported(project, "b.csv", {ANT: "cat", BEE: "cat", CAT: "cat", "day 0/dog-0.png": "cat"}, overwrite=True)
    imported(project, "c.csv", {CAT: "cat"})
    with ProjectFolder(project).writing() as log:
        log.record([(BEE, ProjectFolder(project).ready()[BEE].key, "bee")], "page")
    osal.edit(project, rename={"ant": "emmet"})
    assert "1 answers are cleared, 1 earlier ones are back, 2 stay" in osal_command("import", project, "--undo", 2)[1]
    assert stored(project) == {ANT: "emmet", BEE: "bee", CAT: "cat"}
    assert "b.csv (taken back)" in osal_command("import", project, "--list")[1]
    assert "taken back already" in osal_command("import", project, "--undo", 2)[2]
    assert "no import 9" in osal_command("import", project, "--undo", 9)[2]
    assert "c.csv" in osal_command("import", project, "--undo")[1]
    assert stored(project) == {ANT: "emmet", BEE: "bee"}


def test_taking_back_a_batch_that_was_imported_twice_opens_its_questions_again(project):
    answers = {each.id: "ant" for each in osal.query(project, project / "batch.csv", budget=5).questions}
    for _ in range(2):
        imported(project, "batch.csv", answers)
    osal.undo_import(project)
    assert (stored(project), osal.status(project).out) == ({}, 5)
    assert imported(project, "batch.csv", answers) == (5, 0, 0)


def test_columns_names_and_rows_can_be_chosen(project, osal_command):
    rows = ["Foto,Art", f"{ANT},Ameise", f"{BEE},blurred", "gone.png,ant", "lost.png,ant", f"{CAT},cat"]
    (project / "a.csv").write_text("\n".join(rows))
    command = "import", project, project / "a.csv", "--image-column", "Foto", "--label-column", "Art"
    error = osal_command(*command)[2]
    assert all(option in error for option in ("--map", "--ignore NAME", "--ignore-row"))
    options = "--map", "ameise=ant", "--ignore", "Blurred", "--ignore-row", 4, "--ignore-row", "lost.png"
    assert "--ignore-row names '77'" in osal_command(*command, *options, "--ignore-row", 77)[2]
    assert "Passed over: named rows (2), 'blurred' (1)" in osal_command(*command, *options)[1]
    assert stored(project) == {ANT: "ant", CAT: "cat"}


def test_a_side_tag_is_passed_over_unless_it_looks_like_a_class(project):
    for tags in (["ant", "bea"], ["ant", "cats"], ["littered"], ["skip", "littered"]):
        with pytest.raises(OsalError, match="no class named"):
            tagged(project, *tags)
    assert tagged(project, "littered", "ant").passed_over == {"'littered'": 1}
    assert tagged(project, "ant", "bea", ignore="bea").unchanged == 1


def test_every_split_of_a_folder_gives_its_labels(project, tmp_path):
    rng = np.random.default_rng(9)
    for split in ("train", "val", "test"):
        (tmp_path / "examples" / split / "ant").mkdir(parents=True)
        scene(0, rng).save(tmp_path / "examples" / split / "ant/1.png")
    (tmp_path / "examples/val/ant/broken.png").write_bytes(b"no image")
    with pytest.raises(OsalError, match=r"examples/val/ant/broken\.png: it is unreadable"):
        osal.import_answers(project, tmp_path / "examples")
    assert osal.import_answers(project, tmp_path / "examples", ignore_rows="examples/val/ant/broken.png").new == 3


def test_a_bare_name_follows_a_moved_file(project):
    (project.parent / "photos/day 0").rename(project.parent / "photos/monday")
    (project / "a.csv").write_text("file,label\nant-0.png,ant")
    osal.import_answers(project, project / "a.csv")
    assert by_name(project) == {"monday/ant-0.png": "ant"}
