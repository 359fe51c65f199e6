"""Other tools' files of answers, and the images that they mean."""

import csv
import io
import json
import unicodedata

import pytest

from osal import OsalError
from osal.project.exchange import read_entries
from osal.project.exchange.entry import Entry
from osal.project.exchange.matching import Matcher

BOX = {"x": 1, "y": 1, "width": 5, "height": 5, "rectanglelabels": ["sea"]}
HASH = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_entries(tmp_path / name, **options)

    return read


@pytest.fixture(params=["csv", "json-min"])
def read_flat(read, request):
    def read_flat(*records, **options):
        records = [{"image": "a.jpg", "id": 1, "annotation_id": 1, "annotator": 1} | record for record in records]
        if request.param == "json-min":
            return read("export.json", records, **options)
        text = io.StringIO()
        writer = csv.DictWriter(text, sorted({key for record in records for key in record}))
        writer.writeheader()
        for record in records:
            writer.writerow({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in record.items()})
        return read("export.csv", text.getvalue(), **options)

    return read_flat


def answers(entries):
    return [(entry.image, entry.answer) for entry in entries]


def task(image="a.jpg", **controls):
    results = [{"from_name": name, "value": value} for name, value in controls.items()]
    return {"data": {"image": image, "label": "old"}, "annotations": [{"result": results}]}


def cvat(*contents):
    images = (f'<image id="{number}" name="{number}.jpg">{inner}</image>' for number, inner in enumerate(contents))
    return f"<annotations>{''.join(images)}</annotations>"


def test_a_table_s_columns_can_be_named_and_its_rows_are_kept(read):
    text = "Survey\nPhoto (raw);Species [name;label\na.jpg;sea;old\nb.jpg;;old\n"
    (entry,) = read("a.csv", text, image_column="photo (RAW)", label_column="Species [Name")
    assert entry == Entry("row 3", "a.jpg", "sea", is_id=False)
    assert entry.cells == {"photo_(raw)": "a.jpg", "species_[name": "sea", "label": "old"}
    with pytest.raises(OsalError, match="no column named 'bred'; did you mean 'breed'"):
        read("a.csv", "id,breed\na,pug\n", label_column="bred")
    with pytest.raises(OsalError, match=r"found id, breed; .* --label-column"):
        read("a.csv", "id,breed\na,pug\n")


@pytest.mark.parametrize("column", ["filename", "image_id"])
def test_one_hot_columns_are_classes(column, read):
    text = f"{column}, Open Sea, Unlabeled, forest\na.jpg, 1, 0, 0\nb.jpg, 0, 1, 0\nc.jpg, 0, 0, 1\n"
    assert answers(read("_classes.csv", text)) == [("a.jpg", "Open Sea"), ("c.jpg", "forest")]


@pytest.mark.parametrize("control", ["choice", "species"])
def test_a_task_s_old_label_is_never_the_answer(control, read, read_flat):
    record = {"label": "old", control: "sea"}
    with pytest.raises(OsalError, match=f"(?=.*'label')(?=.*'{control}').*--label-column"):
        read_flat(record)
    unannotated = {"image": "b.jpg", "label": "old", "annotation_id": None}
    expected = [("a.jpg", "sea")]
    assert answers(read_flat(record, label_column=control)) == expected
    assert answers(read_flat(record, unannotated)) == expected
    assert answers(read_flat({"_data_label": "old", "label": "sea"})) == expected
    assert answers(read("a.json", [task(**{control: {"choices": ["sea"]}})])) == expected
    assert read_flat(unannotated) == []


def test_a_flat_export_s_answers_are_found_beside_other_columns(read_flat):
    own = {"item": "trip/a.jpg", "rank": 1, "round": 2, "label": "sea", "note": "dark"}
    assert [(entry.image, entry.answer, entry.round) for entry in read_flat(own)] == [("trip/a.jpg", "sea", 2)]
    assert answers(read_flat({"choice": "sea", "camera": "north"})) == [("a.jpg", "sea")]
    assert answers(read_flat({"kind": 0, "scan": "b.jpg"}, image_column="scan")) == [("b.jpg", "0")]


def test_several_controls_give_several_entries_unless_one_is_named(read):
    tasks = [task(Scene={"choices": ["sea"]}, quality={"choices": ["dark", "blurred"]}, note={"text": ["?"]})]
    assert [entry.answer for entry in read("a.json", tasks)] == ["sea", "dark", "blurred"]
    assert [entry.answer for entry in read("a.json", tasks, label_column="scene")] == ["sea"]
    with pytest.raises(OsalError, match="no column named 'label'; choose from Scene, note, quality"):
        read("a.json", tasks, label_column="label")


def test_a_taxonomy_gives_its_leaves_and_keeps_those_of_one_name_apart(read, read_flat):
    picks = [[["water"], ["water", "sea"]], [["water", "other"]], [["land", "other"]]]
    full = read("a.json", [task(kind={"taxonomy": pick}) for pick in picks])
    flat = read_flat(*({"kind": [{"taxonomy": pick}]} for pick in picks))
    assert [entry.answer for entry in full] == ["sea", "water/other", "land/other"]
    assert answers(flat) == answers(full)
    with pytest.raises(OsalError, match=r"taxonomy, .* --label-column"):
        read_flat({"choice": "sea"}, {"kind": [{"taxonomy": picks[0]}]})


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (BOX, "rectanglelabels"),
        ({"points": [[0, 0]], "polygonlabels": ["sea"]}, "polygonlabels"),
        ({"x": 1, "y": 1, "choices": ["sea"]}, "region"),
    ],
)
def test_regions_are_refused_by_name_also_beside_answers(value, kind, read, read_flat):
    answered = task(choice={"choices": ["sea"]}, shape=value)
    for refused in (
        lambda: read("a.json", [task(shape=value)]),
        lambda: read("a.json", [answered, task("b.jpg", shape=value)]),
        lambda: read_flat({"shape": [value]}),
        lambda: read_flat({"choice": "sea"}, {"shape": [value]}),
    ):
        with pytest.raises(OsalError, match=f"{kind}, and no class for the whole image"):
            refused()
    assert answers(read("a.json", [answered])) == [("a.jpg", "sea")]
    assert len(read("a.json", [answered, task("b.jpg", shape=value)], label_column="choice")) == 1


def test_cvat_s_shapes_are_refused_by_name_also_beside_tags(read):
    tagged = '<tag label="sea"/><tag label="dark"/><box label="boat"/>'
    assert answers(read("a.xml", cvat(tagged, ""))) == [("0.jpg", "sea"), ("0.jpg", "dark")]
    with pytest.raises(OsalError, match="image 0 holds annotations of the kind box"):
        read("a.xml", cvat('<box label="sea"/>'), label_column="tag")
    with pytest.raises(OsalError, match=r"image 1 .* polygon.*--label-column tag"):
        read("a.xml", cvat(tagged, '<polygon label="sea"/>'))
    assert len(read("a.xml", cvat(tagged, '<polygon label="sea"/>'), label_column="tag")) == 2


def test_an_unfilled_file_has_no_entries(read):
    assert read("a.csv", "id,label,suggestion,round,path\na.jpg,,sea,1,/photos/a.jpg\n") == []
    assert read("a.json", [{"data": {"image": "a.jpg"}, "predictions": [{"result": []}]}], label_column="label") == []
    assert read("a.json", [task(), task(choice={"choices": []})]) == []
    assert read("a.xml", cvat("")) == []


MAC_NAME = unicodedata.normalize("NFD", "trip/café.jpg")
IDS = [
    *("a.jpg", "trip/a.jpg", "trip/e.jpg", "old/trip/e.jpg", "2020/june/f.jpg", "top.jpg", "photos/top.jpg", "7.jpg"),
    *("trip/John's dog (1).jpg", "x y.png", "x_y.png", MAC_NAME, "train/9f2.b.tif", "100%25.jpg", "lone.jpg"),
]


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("a.jpg", ["a.jpg"]),
        ("/data/upload/7/3fa85f64-a.jpg", ["a.jpg", "trip/a.jpg"]),
        ("/data/upload/7/3fa85f64-Johns_dog_1.jpg", ["trip/John's dog (1).jpg"]),
        ("/data/upload/7/3fa85f64-x_y.png", ["x y.png", "x_y.png"]),
        ("/data/upload/7/3fa85f64-caf%C3%A9.jpg", [MAC_NAME]),
        ("/storage-data/uploaded/?filepath=upload/7/3fa85f64-cafe.jpg", [MAC_NAME]),
        ("/data/local-files/?d=photos/a.jpg", ["a.jpg"]),
        ("/data/local-files/?d=photos/top.jpg", ["photos/top.jpg", "top.jpg"]),
        ("s3://bucket/trip/a.jpg", ["trip/a.jpg"]),
        ("s3://bucket/a.jpg", ["a.jpg", "trip/a.jpg"]),
        ("s3://bucket/june/f.jpg", ["2020/june/f.jpg"]),
        ("batch1/images/trip/e.jpg", ["trip/e.jpg"]),
        ("batch1/images/lone.jpg", ["lone.jpg"]),
        ("D:\\Backup\\Old\\Trip\\E.JPG", ["old/trip/e.jpg"]),
        ("\\\\nas\\share\\trip\\a.jpg", ["trip/a.jpg"]),
        ("https://example.org/v2/trip/John%27s%20dog%20(1).jpg?token=a/b", ["trip/John's dog (1).jpg"]),
        ("./100%25.jpg", ["100%25.jpg"]),
        ("f.jpg", ["2020/june/f.jpg"]),
        ("e.jpg", ["old/trip/e.jpg", "trip/e.jpg"]),
        ("2019/june/f.jpg", []),
        ("roadtrip/e.jpg", []),
        ("9f2.b", ["train/9f2.b.tif"]),
        (f"John-s-dog-1-_jpg.rf.{HASH}.jpg", ["trip/John's dog (1).jpg"]),
        (f"a_jpg.rf.{HASH}.jpg", ["a.jpg", "trip/a.jpg"]),
        (f"lone_png.rf.{HASH}.jpg", []),
    ],
)
def test_another_tool_s_address_finds_its_image(address, expected, read):
    for entries in read("a.json", [task(address, c={"choices": ["sea"]})]), read("a.csv", f"file,label\n{address},sea"):
        assert Matcher(IDS, "photos").find(entries[0]) == expected


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("a.jpg,", ["a.jpg"]),
        (" TRIP\\A.jpg ,", ["trip/a.jpg"]),
        ("f.jpg,", []),
        ("f,", ["2020/june/f.jpg"]),
        ("a,", ["a.jpg", "trip/a.jpg"]),
        ("7,", ["7.jpg"]),
        ("7,trip/e.jpg", ["trip/e.jpg"]),
        ("gone.jpg,trip/e.jpg", []),
    ],
)
def test_an_id_may_lack_its_extension_but_a_row_s_number_is_no_name(row, expected, read):
    (entry,) = read("a.csv", f"id,filename,label\n{row},sea")
    assert Matcher(IDS, "photos").find(entry) == expected


def test_an_array_s_rows_go_by_their_whole_id():
    assert Matcher(["0", "test/0", "test/1"], "data.npz").find(Entry("row 2", "1", "sea")) == []


def test_many_ids_of_one_base_name_are_told_apart():
    ids = [f"{number}/image.jpg" for number in range(20_000)]
    matcher = Matcher(ids, "photos")
    for name in ids:
        assert matcher.find(Entry("", f"s3://bucket/{name}", "sea", is_id=False)) == [name]
        assert len(matcher.find(Entry("", "image.jpg", "sea", is_id=False))) == len(ids)
