"""A source's splits and classes are those that its maker meant, or it is refused."""

import json
import shutil
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from osal import OsalError
from osal.config import Settings
from osal.data import readers
from osal.data.split import make_split
from osal.utils import outputs


def put(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(root / path, "PNG")


def put_classes(root, *folders):
    put(root, *(f"{folder}/{name}/{n}.png" for folder in folders for name in ("sea", "street") for n in (0, 1)))


def labels(source):
    """The class of each training image, and of each test image."""
    dataset = readers.read(str(source))
    names = [*dataset.classes, None, "unknown"]
    return [
        {} if part is None else {name: names[label] for name, label in zip(part.ids, part.labels, strict=True)}
        for part in (dataset.train, dataset.test)
    ]


def unused(source):
    return {name: len(part) for name, part in readers.read(str(source)).unused.items()}


@pytest.mark.parametrize(
    ("train", "test", "others"),
    [
        ("Training", "Testing", []),
        ("seg_train/seg_train", "seg_test/seg_test", ["seg_pred"]),
        ("archive/data/train", "archive/data/test", ["archive/data/val"]),
        ("flowers/train", "flowers/valid", ["notes"]),
        ("TrainSet", "TestSet", []),
        ("train2017", "val2017", []),
        ("Training Data", "test_set", []),
        ("train/images", "test/images", []),
        ("train", "testing", ["dev"]),
        ("train", "eval", []),
        ("train", "dev", []),
        ("train", "val", ["train_augmented", "test_v2", "rejected"]),
    ],
)
def test_split_folders_in_any_spelling_and_nesting(train, test, others, tmp_path):
    put_classes(tmp_path, train, test, *others)
    for found, folder in zip(labels(tmp_path), (train, test), strict=True):
        assert found == {f"{folder}/{name}/{n}.png": name for name in ("sea", "street") for n in (0, 1)}
    assert list(unused(tmp_path).values()) == [4] * len(others)


@pytest.mark.parametrize("folder", ["archive/train", "2750", "seg_train/seg_train", "a/b/c"])
def test_a_folder_that_only_wraps_the_classes_is_no_class(folder, tmp_path):
    put_classes(tmp_path, folder)
    assert readers.read(str(tmp_path)).classes == ["sea", "street"]


@pytest.mark.parametrize(
    "paths",
    [
        ["car/0.png", "train/0.png", "train/1.png", "train/old/0.png"],
        ["car/images/0.png", "train/images/0.png"],
        ["car/0.png", "test/0.png", "train/0.png"],
        ["bullet_train/0.png", "test_tube/0.png"],
        ["airport/0.png", "train_station/hall/0.png", "train_station/platform/0.png"],
    ],
)
def test_a_class_may_have_a_split_s_name(paths, tmp_path):
    put(tmp_path, *paths)
    assert labels(tmp_path) == [{path: path.split("/")[0] for path in paths}, {}]


def test_splits_within_each_class(tmp_path):
    put(tmp_path, "sea/train/0.png", "sea/test/0.png", "street/train/0.png", "street/Test/0.png")
    train, test = labels(tmp_path)
    assert train == {"sea/train/0.png": "sea", "street/train/0.png": "street"}
    assert test == {"sea/test/0.png": "sea", "street/Test/0.png": "street"}


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["train", "car"], "train/ could be the training split, or a class like car/"),
        (["learn", "test"], "no folder is named train"),
        (["train", "test_a", "test_b"], "either test_a/ or test_b/ could be the test set"),
        (["one/train", "one/test", "two/train", "two/test"], "several data sets, in one/ and two/"),
    ],
)
def test_folders_that_could_mean_two_things_are_refused(folders, message, tmp_path):
    put_classes(tmp_path, *folders)
    with pytest.raises(OsalError, match=message):
        labels(tmp_path)


@pytest.mark.parametrize("folder", ["test", "test/images", "test/test", "test/unknown"])
def test_an_unlabelled_test_folder_does_not_hide_a_labelled_one(folder, tmp_path):
    put_classes(tmp_path, "train", "valid")
    put(tmp_path, f"{folder}/0.png")
    dataset = readers.read(str(tmp_path))
    assert (dataset.classes, dataset.test_name, list(dataset.unused)) == (["sea", "street"], "valid/", ["test/"])
    assert len(readers.read_labelled(str(tmp_path)).train) == 8 + (folder == "test/unknown")


def test_labelled_images_come_from_every_split(tmp_path):
    put_classes(tmp_path, "train", "val", "test")
    put(tmp_path, "val/forest/0.png")
    dataset = readers.read_labelled(str(tmp_path))
    assert len(dataset.train) == 13
    assert [dataset.classes[label] for label in dataset.train.labels] == [
        name.split("/")[1] for name in dataset.train.ids
    ]
    assert readers.read(str(tmp_path)).classes == ["sea", "street"]


def test_a_folder_of_an_expected_class_is_that_class(tmp_path):
    put(tmp_path, "train/steam/0.png", "train/diesel/0.png")
    assert readers.read_labelled(str(tmp_path), ["train", "car"]).classes == ["train"]


@pytest.mark.parametrize(
    ("name", "other"),
    [("sea", "Sea"), ("café", unicodedata.normalize("NFD", "café")), ("open sea", "open\u00a0sea"), ("1", "1.0")],
)
def test_a_class_is_one_however_a_split_spells_it(name, other, tmp_path):
    put(tmp_path, f"train/{name}/0.png", "train/x/0.png", f"test/{other}/0.png", "test/x/0.png")
    assert list(labels(tmp_path)[1].values()) == [name, "x"]
    settings = Settings(data=tmp_path, known_classes=[other], initial=1, separate_copies=False)
    assert make_split(settings).classes == [name]


def test_spellings_side_by_side_are_one_class_or_refused(tmp_path):
    (tmp_path / "list.csv").write_text("path,label\n1,a b\n2,a\u00a0b\n3,A\n4,a\n", encoding="utf-8")
    assert list(labels(tmp_path / "list.csv")[0].values()) == ["a b", "a b", "A", "a"]
    put(tmp_path, "sea/0.png", "Sea/1.png")
    with pytest.raises(OsalError, match="differ only in case"):
        labels(tmp_path)


def test_numbers_as_numpy_and_spreadsheets_write_them(tmp_path):
    np.save(tmp_path / "x.npy", np.eye(6))
    (tmp_path / "labels.txt").write_text("-1.0\n-1.000000000000000000e+00\n0.0\n1\n1.0\nnan\n")
    assert list(labels(tmp_path / "x.npy")[0].values()) == ["unknown", "unknown", "0.0", "1", "1", None]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
@pytest.mark.parametrize("values", [(False, True), (0.0, 1.0), (0, 1), (["x"], ["y"])])
def test_metadata_goes_before_folder_names(suffix, values, tmp_path):
    put(tmp_path, "day1/0.png", "day2/1.png", "day2/2.png")
    rows = zip(
        ["day1/0.png", "day2/1.png", "day2/2.png"], [*values, values[0]], ["train", "train", "test"], strict=True
    )
    records = [{"file_name": name, "labels": label, "subset": split} for name, label, split in rows]
    if suffix == "jsonl":
        (tmp_path / "metadata.jsonl").write_text("\n".join(map(json.dumps, records)))
    else:
        parquet.write_table(pa.Table.from_pylist(records), tmp_path / "metadata.parquet")
    first, second = (str(np.ravel(value)[0]) for value in values)
    assert labels(tmp_path) == [{"day1/0.png": first, "day2/1.png": second}, {"day2/2.png": first}]
    (tmp_path / "metadata.csv").write_text("file_name,label\nday1/0.png,other\n")
    with pytest.raises(OsalError, match="disagree"):
        labels(tmp_path)


def test_roboflow_s_one_hot_classes(tmp_path):
    for split in ("train", "valid"):
        put(tmp_path, f"{split}/0.jpg", f"{split}/1.jpg", f"{split}/2.jpg")
        text = "filename, Open Sea, Unlabeled, street\n0.jpg, 1, 0, 0\n1.jpg, 0, 0, 1\n2.jpg, 0, 1, 0\n"
        (tmp_path / split / "_classes.csv").write_text(text)
    expected = ["Open Sea", "street", None]
    assert [list(part.values()) for part in labels(tmp_path)] == [expected, expected]
    assert list(labels(tmp_path / "train/_classes.csv")[0].values()) == expected
    (tmp_path / "train/_classes.csv").write_text(text.replace("1, 0, 0", "1, 0, 1"))
    with pytest.raises(OsalError, match="row 2 is both 'Open Sea' and 'street'"):
        labels(tmp_path)
    (tmp_path / "train/_classes.csv").write_text(text.replace("0, 0, 1", "0, 0, yes"))
    with pytest.raises(OsalError, match="row 3 has 'yes' under street"):
        labels(tmp_path)


def test_kaggle_s_ids(tmp_path):
    put(tmp_path, "train/1.jpg", "train/2.jpg", "test/1.jpg", "test/2.jpg", "test/3.jpg")
    (tmp_path / "train.csv").write_text("id,breed\n1,pug\n2,collie\n3,pug\n")
    (tmp_path / "test.csv").write_text("id\n1\n2\n3\n")
    expected = [{"train/1.jpg": "pug", "train/2.jpg": "collie", "3": "pug"}, {}]
    assert labels(tmp_path / "train.csv") == labels(tmp_path) == expected
    assert unused(tmp_path) == {"test": 3}
    put(tmp_path, "train/1.png")
    with pytest.raises(OsalError, match=r"1 could be train/1\.jpg or train/1\.png"):
        labels(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "head", "line"), [("txt", "", "{} {}\n"), ("txt", "", "{}\n"), ("csv", "path,label\n", "{},{}\n")]
)
def test_lists_of_splits_with_their_images_in_a_folder(suffix, head, line, tmp_path):
    put(tmp_path, *(f"images/{label}/{split}.png" for label in "01" for split in ("train", "val", "test")))
    for split in ("train", "val", "test"):
        lines = (line.format(f"{label}/{split}.png", label) for label in "01")
        (tmp_path / f"{split}.{suffix}").write_text(head + "".join(lines))
    for source in (tmp_path / f"train.{suffix}", tmp_path):
        dataset = readers.read(str(source))
        assert dataset.test.items.tolist() == [f"{tmp_path}/images/{label}/test.png" for label in "01"]
        assert (dataset.classes, len(dataset.train), list(dataset.unused)) == (["0", "1"], 2, ["val"])


@pytest.mark.parametrize(
    ("column", "cells"),
    [("split", ["train", "dev"]), ("Subset", ["Training", "Testing"]), ("is_test", [False, True])],
)
def test_a_column_of_splits(column, cells, tmp_path):
    (tmp_path / "x.csv").write_text(f"path,label,{column}\n0,a,{cells[0]}\n1,a,{cells[1]}\n")
    parquet.write_table(pa.table({"x": [[0.0], [1.0]], "label": ["a", "a"], column: cells}), tmp_path / "x.parquet")
    np.save(tmp_path / "x.npy", np.eye(2))
    for name in ("x.csv", "x.parquet", "x.npy"):
        assert labels(tmp_path / name) == [{"0": "a"}, {"1": "a"}]


def test_a_split_is_one_however_it_is_typed(tmp_path):
    (tmp_path / "x.csv").write_text(
        "path,label,split\n0,a,train\n1,a,Train.\n2,a,training\n3,a,\n4,a,TEST\n5,a,testing\n"
    )
    assert [list(part) for part in labels(tmp_path / "x.csv")] == [["0", "1", "2", "3"], ["4", "5"]]


def test_a_column_that_only_has_a_split_s_name_and_columns_that_disagree(tmp_path):
    (tmp_path / "x.csv").write_text("path,label,set\n0,a,day\n1,a,night\n")
    assert labels(tmp_path / "x.csv") == [{"0": "a", "1": "a"}, {}]
    (tmp_path / "x.csv").write_text("path,label,split,subset\n0,a,train,test\n1,a,test,train\n")
    with pytest.raises(OsalError, match="split and subset disagree"):
        labels(tmp_path / "x.csv")


def test_validation_arrays_are_the_test_set_where_there_is_no_other(tmp_path):
    arrays = {"train_embeddings": np.eye(2), "train_labels": [0, 1], "val_embeddings": np.eye(2), "val_labels": [1, 0]}
    np.savez(tmp_path / "x.npz", **arrays, test_embeddings=np.eye(2))
    assert labels(tmp_path / "x.npz")[1] == {"0": "1", "1": "0"}
    assert sorted(readers.read_all(str(tmp_path / "x.npz")).ids) == ["0", "1", "test/0", "test/1", "val/0", "val/1"]


@pytest.mark.parametrize("name", ["plain_text/{}-00000-of-00001", "default/{}/0000", "data/{}-00000"])
def test_a_parquet_repository_with_a_config_and_a_picture(name, tmp_path):
    put(tmp_path, "teaser.png")
    for split in ("train", "dev"):
        path = tmp_path / f"{name.format(split)}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(pa.table({"x": [[0.0], [1.0]], "labels": ["a", "b"]}), path)
    assert [list(part.values()) for part in labels(tmp_path)] == [["a", "b"], ["a", "b"]]
    assert readers.survey(str(tmp_path))[1].passed_over == {"pictures beside the Parquet files": ["teaser.png"]}


def test_several_parquet_configs_are_refused_and_photos_stay_photos(tmp_path):
    for config in ("one", "two"):
        (tmp_path / config).mkdir()
        parquet.write_table(pa.table({"x": [[0.0], [1.0]]}), tmp_path / config / "train.parquet")
    with pytest.raises(OsalError, match="several data sets, in one and two"):
        labels(tmp_path)
    put_classes(tmp_path, ".")
    assert readers.read(str(tmp_path)).classes == ["sea", "street"]


def test_what_is_no_photo_is_passed_over_and_named(tmp_path):
    put_classes(tmp_path, ".")
    clean = labels(tmp_path)
    system = ["#recycle/", "$RECYCLE.BIN/", "Previews.lrdata/", "System Volume Information/", "sea/@eaDir/"]
    put(tmp_path, *(f"{folder}0.png" for folder in [*system, "sea/.@__thumb/", "runs/first/", "export/sure/"]))
    put(tmp_path, "sea/clip.MOV", "sea/0.CR2")
    (tmp_path / "runs/first/osal.db").touch()
    outputs.claim(tmp_path / "export", "export")
    assert labels(tmp_path) == clean
    samples, summary = readers.survey(str(tmp_path))
    assert (samples.ids.tolist(), summary.folders) == (list(clean[0]), {"sea": 2, "street": 2})
    assert summary.passed_over == {
        "system folders": system,
        "osal's own output": ["export/", "runs/first/"],
        "RAW files": ["sea/0.CR2"],
        "videos": ["sea/clip.MOV"],
    }
    assert readers.read_all(str(tmp_path / "export")).ids.tolist() == ["sure/0.png"]
    put(tmp_path, "films/a.mp4")
    with pytest.raises(OsalError, match=r"no images, only videos \(1, such as a\.mp4\)"):
        readers.read_all(str(tmp_path / "films"))


@pytest.mark.parametrize("name", ["labels.csv", "x.csv", "x_labels.csv", "x.txt"])
@pytest.mark.parametrize("header", ["id,label,confidence,score", "id,label,suggestion,round"])
def test_osal_s_tables_give_an_array_neither_labels_nor_ids(name, header, tmp_path):
    np.save(source := tmp_path / "x.npy", np.eye(2))
    (tmp_path / name).write_text(f"{header}\n1,guess,1,1\n0,guess,1,1\n")
    assert readers.read_all(str(source)).ids.tolist() == ["0", "1"]
    assert labels(source)[0] == {"0": None, "1": None}
    (tmp_path / "labels.txt").write_text("a\nb\n")
    assert labels(source)[0] == {"0": "a", "1": "b"}


def test_predictions_are_no_source_of_labels(tmp_path):
    put(tmp_path, "0.png")
    (tmp_path / "out.csv").write_text("id,label,confidence,score\n0.png,guess,1,1\n")
    with pytest.raises(OsalError, match="osal's predictions"):
        labels(tmp_path / "out.csv")


def test_predictions_named_like_splits_are_no_splits(tmp_path):
    put_classes(tmp_path, ".")
    clean = labels(tmp_path)
    for name in ("train.csv", "test.csv"):
        (tmp_path / name).write_text("id,label,confidence,score\nsea/0.png,street,1,1\n")
    assert labels(tmp_path) == clean
    (tmp_path / "train.csv").write_text("path,label\nstreet/0.png,street\n")
    assert labels(tmp_path / "train.csv") == [{"street/0.png": "street"}, {}]


@pytest.mark.parametrize("folder", ["images", "train/images", "train/train"])
def test_a_folder_of_loose_images_is_no_class(folder, tmp_path):
    put(tmp_path, f"{folder}/0.png")
    assert labels(tmp_path) == [{f"{folder}/0.png": None}, {}]


def test_label_files_must_agree(tmp_path):
    np.save(source := tmp_path / "x.npy", np.eye(3))
    (tmp_path / "x_labels.txt").write_text("a\nb\na\n")
    shutil.copy(tmp_path / "x_labels.txt", tmp_path / "labels.txt")
    np.save(tmp_path / "labels.npy", [0, 1, 0])
    assert list(labels(source)[0].values()) == ["a", "b", "a"]
    for text in ("a\nb\nb\n", "b\na\nb\n"):
        (tmp_path / "labels.txt").write_text(text)
        with pytest.raises(OsalError, match=r"x_labels\.txt and labels\.txt disagree"):
            labels(source)
    assert len(readers.read_all(str(source))) == 3
