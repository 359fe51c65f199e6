"""Each kind of source gives what the same data gives as class folders, or as an .npz file."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from conftest import CLASSES, blobs, write_images
from helpers import read_csv
from pyarrow import parquet
from torch import nn
from torchvision import datasets, transforms

import osal
from osal import OsalError
from osal.data import objects, readers
from osal.data.images import open_image
from osal.simulation.keywords import source_of

NAMES = {"ant": "007", "bee": "no", "cat": "NA", "dog": "café, au lait"}


@pytest.fixture
def root(tmp_path):
    for split, seed in (("train", 0), ("test", 1)):
        write_images(tmp_path / "data" / split, 2, seed, list(NAMES))
        for old, new in NAMES.items():
            (tmp_path / "data" / split / old).rename(tmp_path / "data" / split / new)
    return tmp_path / "data"


def content(source):
    dataset = readers.read(source_of(source))
    return [
        sorted(
            (dataset.classes[label], (item if part.embedded else open_image(item)).tobytes())
            for item, label in zip(part.items, part.labels, strict=True)
        )
        for part in (dataset.train, dataset.test)
    ]


def rows_of(root):
    return [(path.relative_to(root).as_posix(), path.parent.name, path.parts[-3]) for path in root.glob("*/*/*.png")]


@pytest.mark.parametrize(
    ("layout", "encoding"),
    [
        ('path,label,split\n|"{}","{}",{}\n', "utf-8"),
        ("My images;;\r\n;;\r\nFile_Name;Class;Split\r\n|{};{} ;{}\r\n;;\r\n", "utf-8-sig"),
        ("image\tlabel\tsplit\r\n|./{}\t{}\t{}\r\n\r\n", "utf-16"),
        ("path;label;split\r\n|{};{};{}\r\n", "cp1252"),
    ],
)
def test_a_csv_of_paths_and_labels(layout, encoding, root):
    head, line = layout.split("|")
    (root / "list.csv").write_bytes((head + "".join(line.format(*row) for row in rows_of(root))).encode(encoding))
    assert content(root / "list.csv") == content(root)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,label\na.png,x", "a column named file_name or path"),
        ("path,label\na.png,x\n./a.png,y", "row 3: ./a.png is already in row 2"),
        ("path,label\na.png,x\n,y", "row 3 has no path"),
        ("path,label\na.png,cat\nb.png,Cat", "differ only in case"),
        ("path,label,split\na.png,x,tset", "no split named 'tset'"),
        ("path,label\na.png,x,y", "row 2 has more cells"),
    ],
)
def test_a_bad_csv_is_refused_by_row(text, message, tmp_path):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(OsalError, match=message):
        readers.read(str(tmp_path / "list.csv"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_hugging_face_s_imagefolder(suffix, root):
    expected = content(root)
    for split in ("train", "test"):
        paths = list(root.glob(f"{split}/*/*.png"))
        records = [{"file_name": f"{number}.png", "label": path.parent.name} for number, path in enumerate(paths)]
        for path, record in zip(paths, records, strict=True):
            path.rename(root / split / record["file_name"])
        lines = ["File Name,Label", *('{file_name},"{label}"'.format(**each) for each in records)]
        text = "\n".join(lines if suffix == "csv" else map(json.dumps, records))
        (root / split / f"metadata.{suffix}").write_text(text, encoding="utf-8")
    assert content(root) == expected
    (root / "test/0.png").unlink()
    with pytest.raises(OsalError, match=r"'0\.png', which is no image"):
        content(root)


def test_hugging_face_s_parquet(root, tmp_path, tiny_timm):
    names, folder = list(NAMES.values()), tmp_path / "hub"
    features = {"img": {"_type": "Image"}, "fine_label": {"names": names, "_type": "ClassLabel"}}
    (folder / "data").mkdir(parents=True)
    for split in ("train", "test"):
        paths = list(root.glob(f"{split}/*/*.png"))
        images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
        table = pa.table({"img": images, "fine_label": [names.index(path.parent.name) for path in paths]})
        table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
        parquet.write_table(table, folder / f"data/{split}-00000-of-00001.parquet")
    assert content(folder) == content(root)
    parquet.write_table(pa.table({"image": [*images, {"bytes": b"no", "path": "x"}, None]}), tmp_path / "pool.parquet")
    status = osal.init(tmp_path / "project", tmp_path / "pool.parquet", "ant", encoder=tiny_timm, image_size=32)
    assert (status.images, sorted(status.unreadable)) == (8, ["8", "9"])


def test_tiny_imagenet_s_own_layout(root):
    expected, lines = content(root), []
    (root / "val/images").mkdir(parents=True)
    for number, path in enumerate(root.glob("test/*/*.png")):
        path.rename(root / f"val/images/val_{number}.JPEG")
        lines.append(f"val_{number}.JPEG\t{path.parent.name}\t0\t0\t9\t9\n")
    (root / "val/val_annotations.txt").write_text("".join(lines), encoding="utf-8")
    shutil.copytree(root / "val/images", root / "test/images")
    (root / "wnids.txt").touch()
    assert content(root) == expected


def test_medmnist(tmp_path):
    images, labels = np.zeros((4, 28, 28, 3), np.uint8), np.array([[0], [7], [2], [2]], np.uint8)
    arrays = {f"{split}_images": images for split in ("train", "val", "test")}
    np.savez(tmp_path / "blood.npz", **arrays, train_labels=labels, val_labels=labels, test_labels=labels[::-1])
    assert readers.read(str(tmp_path / "blood.npz")).test.labels.tolist() == [2, 2, 7, 0]
    np.savez(tmp_path / "chest.npz", train_images=images, train_labels=np.zeros((4, 14), np.uint8))
    with pytest.raises(OsalError, match=r"each with one label, but train_labels is \(4, 14\)"):
        readers.read(str(tmp_path / "chest.npz"))
    np.savez(tmp_path / "organ3d.npz", train_images=np.zeros((4, 28, 28, 28), np.uint8))
    with pytest.raises(OsalError, match=r"grey .* or RGB"):
        readers.read(str(tmp_path / "organ3d.npz"))


@pytest.mark.parametrize("name", ["x_embeddings_labels.txt", "x_labels.npy", "labels.csv"])
def test_npy_embeddings_with_a_label_file(name, tmp_path):
    def write(names):
        if name.endswith("npy"):
            np.save(tmp_path / name, names)
        else:
            (tmp_path / name).write_text(
                "label\r\n" * name.endswith("csv") + "\r\n".join(names) + "\r\n\r\n", "utf-8-sig"
            )

    np.save(source := str(tmp_path / "x_embeddings.npy"), np.eye(4))
    write(["no", "007", "unknown", "NA"])
    dataset = readers.read(source)
    assert (dataset.classes, dataset.train.labels.tolist()) == (["007", "NA", "no"], [2, 0, -1, 1])
    write(["no", "007", "NA"])
    with pytest.raises(OsalError, match=r"3 labels, and x_embeddings\.npy has 4 rows"):
        readers.read(source)


@pytest.mark.parametrize(("row", "message"), [([1.0], "row 2 .* has 1 values"), ([1.0, np.nan], "row 2 .* not finite")])
def test_bad_embeddings_are_refused_by_row(row, message, tmp_path):
    vectors = [[0.0, 1.0], [1.0, 0.0], row]
    parquet.write_table(pa.table({"embedding": vectors}), tmp_path / "bad.parquet")
    for source in (tmp_path / "bad.parquet", vectors):
        with pytest.raises(OsalError, match=message):
            content(source)


def test_torch_datasets(root):
    for transform in (None, transforms.ToTensor(), transforms.PILToTensor()):
        train, test = (datasets.ImageFolder(root / split, transform) for split in ("train", "test"))
        assert content({"train": torch.utils.data.Subset(train, range(len(train))), "test": test}) == content(root)
    normalised = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.2])])
    with pytest.raises(OsalError, match=r"row 0: .* not be normalised"):
        content(datasets.ImageFolder(root / "train", normalised))


def test_arrays_and_tensors(embeddings):
    (train, labels), (test, test_labels) = blobs(120, 1, 0.8), blobs(60, 2, 0.8)
    vectors = torch.utils.data.TensorDataset(torch.tensor(test), torch.tensor(test_labels))
    vectors.classes = CLASSES
    assert content({"train": (train, np.array(CLASSES)[labels]), "test": vectors}) == content(embeddings)


def test_a_data_frame_and_a_column_of_paths_go_by_position(photos):
    vectors, labels = blobs(4, 0)
    backwards = np.arange(len(labels))[::-1]
    frame = pd.DataFrame(vectors, backwards)
    assert objects.keep((frame, pd.Series(labels, backwards))) == objects.keep((vectors, labels))

    paths = sorted((photos / "train").rglob("*.png"))
    names = [path.parent.name for path in paths]
    column = pd.Series(paths, range(len(paths), 0, -1))
    assert objects.keep((column, names)) == objects.keep((paths, names))
    dataset = readers.read(objects.keep((paths, names)))
    assert dataset.train.items.tolist() == list(map(str, paths))
    assert [dataset.classes[label] for label in dataset.train.labels] == names


def test_entries_as_lists_or_mappings_and_a_mix_of_forms():
    pixels = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    pairs = list(zip(pixels, "abab", strict=True))
    forms = pairs, [list(pair) for pair in pairs], [{"label": label, "img": image} for image, label in pairs]
    assert len({objects.keep(form) for form in forms}) == 1
    for bad, message in (({"train": (pixels, [0, 1, 0, 1]), "test": pairs}, "mixes arrays"), ([{}], "row 0")):
        with pytest.raises(OsalError, match=message):
            objects.keep(bad)


def test_labels_in_an_array_are_classes_or_missing_or_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", np.eye(3))
    for labels, classes in (([0, 1, np.nan], ["0", "1"]), ([b"a", b"b", b"a"], ["a", "b"])):
        np.save(tmp_path / "labels.npy", labels)
        assert readers.read(str(path)).classes == classes
    np.save(tmp_path / "labels.npy", [0, 1, 0.4])
    with pytest.raises(OsalError, match=r"0\.4 is no class"):
        readers.read(str(path))
    np.save(tmp_path / "labels.npy", [0, 1])
    assert len(readers.read_all(str(path))) == 3


def test_a_comma_in_a_heading_and_an_unpaired_quotation_mark(tmp_path):
    (path := tmp_path / "list.csv").write_text("path;label;note (a, b)\na.png;ant;\nb.png;bee;\n")
    assert readers.read(str(path)).classes == ["ant", "bee"]
    path.write_text('path,label\n"a.png,ant\nb.png,bee\n')
    with pytest.raises(OsalError, match="quotation mark"):
        readers.read(str(path))


def test_a_module_as_the_encoder_serves_later_commands_too(photos, tmp_path, osal_command):
    class Colours(nn.Module):
        def forward(self, pixels):
            return pixels.mean((2, 3)) if pixels.sum() < 1e9 else None

    result = osal.train(data=photos, encoder=Colours(), image_size=16, out=tmp_path / "run")
    assert result.rounds[0]["accuracy"] == 1
    assert osal_command("predict", result.folder, photos / "test/cat", "--out", "cats.csv")[0] == 0
    assert {row["label"] for row in read_csv(tmp_path / "cats.csv")} - {"unknown"} == {"cat"}
    with pytest.raises(OsalError, match=r"one vector for each image; for two, it returned \(2, 3, 16, 16\)"):
        osal.train(data=photos, encoder=nn.Identity(), image_size=16)
    with pytest.raises(OsalError, match="should match pattern"):
        osal.train(data=photos, encoder="module:model=../elsewhere")


def test_images_in_both_train_and_test_are_reported(root, tiny_timm, osal_command, tmp_path):
    shutil.copy(root / "train/no/0.png", root / "test/no/copy.png")
    options = "--data", root, "--encoder", tiny_timm, "--image-size", 32, "--initial", 1, "--rounds", 1
    assert "1 test images had a copy that is left out" in osal_command("run", *options, "--out", "apart")[1]
    assert read_csv(tmp_path / "apart/overlap.csv") == [{"test": "test/no/copy.png", "pool": "train/no/0.png"}]
    assert "also in the pool" not in osal_command("report", "apart")[1]
    options += "--set", "separate_copies=false"
    assert "1 test images are also in the pool" in osal_command("run", *options, "--out", "run")[1]
    assert read_csv(tmp_path / "run/overlap.csv") == [{"test": "test/no/copy.png", "pool": "train/no/0.png"}]
    assert "1 test images are also in the pool" in osal_command("report", "run")[1]


def test_a_pool_that_is_mapped_from_disk_gives_the_same_run(embeddings, tmp_path, monkeypatch):
    def queries(name):
        return read_csv(osal.run(data=embeddings, rounds=2, budget=10, out=tmp_path / name).folder / "queries.csv")

    in_memory = queries("memory")
    for module in ("osal.utils.blocks", "osal.data.readers.npz"):
        monkeypatch.setattr(f"{module}.LARGEST_IN_MEMORY", 1000)
    assert queries("mapped") == in_memory
