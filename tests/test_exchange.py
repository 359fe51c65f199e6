import json
import zipfile
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import read_csv
from projects import play, scene, shown_in, stored, write_answers

import osal
from osal import OsalError
from osal.project.folder import ProjectFolder

ANT, BEE, DOG = "day 0/ant-0.png", "day 1/bee-1.png", "day 0/dog-0.png"
ANSWERS = {ANT: "ant", BEE: "bee", DOG: "unknown"}


def imported(project, name, content, **options):
    (project / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return osal.import_answers(project, project / name, **options)


def annotation(*choices, **fields):
    return {"result": [{"from_name": "choice", "type": "choices", "value": {"choices": list(choices)}}]} | fields


def test_a_batch_that_is_out_is_not_proposed_again_and_may_come_back_in_parts(project):
    first, second = ({each.id for each in osal.query(project, project / f"{n}.csv", budget=50).questions} for n in "ab")
    assert (len(first), len(second), first & second) == (50, 50, set())
    assert {row["label"] for row in read_csv(project / "a.csv")} == {""}
    assert osal.import_answers(project, project / "a.csv").new == 0
    part = [(name, shown_in(name) if index % 5 else "") for index, name in enumerate(sorted(first, reverse=True))]
    done, again = (osal.import_answers(project, write_answers(project / "a.csv", part)) for _ in range(2))
    assert ((done.new, done.out), (again.new, again.unchanged)) == ((40, 60), (0, 40))
    assert len(ProjectFolder(project).log().history) == 40
    with pytest.raises(OsalError, match="may hold answers"):
        osal.query(project, project / "a.csv")
    osal.edit(project, recall=True)
    assert {each.id for each in osal.query(project, project / "c.csv", budget=100).questions} & second


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (f"id,label\n{ANT},ant\n{BEE},bee\n{DOG},unknown", "utf-8"),
        (f'ID;Label;note\r\n{ANT};Ant;"a;\r\nb, é"\r\n;;\r\n {BEE.upper()} ; BEE ;\r\n{DOG};Unknown;\r\n', "utf-8-sig"),
        (f"My batch;;\r\n\r\nlabel;id;é\r\nant;{ANT};\r\nbee;{BEE};\r\nunknown;{DOG};\r\n", "cp1252"),
        (f'"id"\t"label"\r"{ANT}"\tant\r{BEE}\tbee\r{DOG}\tunknown\r{ANT}\tant\r', "utf-16"),
    ],
)
def test_csv_as_spreadsheets_save_it(text, encoding, project):
    imported(project, "answers.csv", text.encode(encoding))
    assert stored(project) == ANSWERS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("nobody.png,ant", "row 3: 'nobody.png' is no image"),
        ("bee-1.png,bee", "row 3: 'bee-1.png' is no image"),
        (f"\n{BEE},bea", "row 4: no class named 'bea'; did you mean 'bee'"),
        (f"{ANT},bee", f"row 3: {ANT} is 'bee', but row 2 says 'ant'"),
        (f"{DOG},cat", f"row 3: {DOG} is 'cat', but was answered 'unknown'"),
        (f"{BEE},bee,cat", "row 3 has more cells"),
    ],
)
def test_one_bad_row_keeps_the_whole_file_out(rows, message, project):
    imported(project, "first.csv", f"id,label\n{DOG},unknown")
    with pytest.raises(OsalError, match=message):
        imported(project, "second.csv", f"id,label\n{ANT},ant\n{rows}")
    assert stored(project) == {DOG: "unknown"}


def test_a_correction_outlasts_the_file_that_it_corrected(project):
    imported(project, "first.csv", f"id,label\n{ANT},bee")
    imported(project, "mended.csv", f"id,label\n{ANT},ant", overwrite=True)
    imported(project, "grown.csv", f"id,label\n{ANT},bee\n{BEE},bee")
    assert stored(project) == {ANT: "ant", BEE: "bee"}


def test_names_stay_text_in_a_spreadsheet_and_come_back(project):
    name = '=1+1, "é".png'
    scene(3, np.random.default_rng(9)).save(project.parent / "photos" / name)
    osal.edit(project, add=["@dog"])
    assert f"'{name}" in [row["id"] for row in play(project, lambda name: "'@dog", budget=200)]
    assert stored(project)[name] == "@dog"


def test_label_studio_tasks_are_ranked_and_come_back(project):
    play(project, shown_in, budget=20)
    osal.edit(project, add=['<b a="1">'])
    osal.query(project, project / "tasks.json", budget=6)
    tasks, view = json.loads((project / "tasks.json").read_text()), ElementTree.parse(project / "tasks.xml")
    choices = [choice.get("value") for choice in view.iter("Choice")]
    assert choices == ["ant", "bee", "cat", '<b a="1">', "unknown"]
    assert [task["data"]["rank"] for task in tasks] == [1, 2, 3, 4, 5, 6]
    assert all((project.parent / unquote(task["data"]["image"].partition("?d=")[2])).is_file() for task in tasks)
    assert all(task["predictions"][0]["result"][0]["value"]["choices"][0] in choices for task in tasks)
    assert osal.import_answers(project, project / "tasks.json").new == 0
    skip = annotation("ant", was_cancelled=True)
    for task, given in zip(
        tasks, [[annotation("cat")], [skip], [skip, annotation("bee")], [{"result": []}]], strict=False
    ):
        task["annotations"] = given
    imported(project, "export.json", json.dumps(tasks))
    assert [stored(project).get(task["data"]["item"]) for task in tasks[:5]] == ["cat", "skip", "bee", None, None]


def test_label_studio_s_flat_exports_and_foreign_tasks(project):
    records = [
        {"image": "/data/upload/7/3fa85f64-ant-0.png", "id": 1, "annotation_id": 1, "kind": "ant"},
        {"image": "http://localhost/data/local-files/?d=photos/day%201/bee-1.png", "id": 2, "kind": "bee"},
        {"image": "/data/upload/7/3fa85f64-cat-0.png", "id": 3, "annotation_id": 3},
    ]
    imported(project, "min.json", json.dumps(records))
    imported(project, "flat.csv", f'"annotation_id","id","image","item","label"\n5,11,"x.png","{DOG}","unknown"\n')
    assert stored(project) == ANSWERS
    with pytest.raises(OsalError, match=r"record 1: day 0/cat-0\.png is 'bee', but record 1 says 'cat'"):
        imported(project, "min.json", json.dumps([records[2] | {"kind": {"choices": ["cat", "bee"]}}]))
    scene(0, np.random.default_rng(9)).save(project.parent / "photos/day 1/ant-0.png")
    with pytest.raises(OsalError, match=r"could be day 0/ant-0\.png or day 1/ant-0\.png"):
        imported(project, "min.json", json.dumps(records))


def test_cvat_tags(project):
    names = {f"photos/{ANT}": "ant", "bee-1.png": "bee", DOG: "unknown"}
    images = "".join(f'<image id="0" name="{name}"><tag label="{tag}"/></image>' for name, tag in names.items())
    with zipfile.ZipFile(project / "cvat.zip", "w") as archive:
        archive.writestr("annotations.xml", f'<annotations>{images}<image id="9" name="cat-0.png"/></annotations>')
    osal.import_answers(project, project / "cvat.zip")
    assert stored(project) == ANSWERS


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", ""), ("a.csv", "id,class\nx,y"), ("a.json", "{"), ("a.json", "[1]"), ("a.xml", "<a/>"), ("a.xlsx", "")],
)
def test_other_files_are_refused_by_name(name, content, project):
    with pytest.raises(OsalError, match=name):
        imported(project, name, content)
