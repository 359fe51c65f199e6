import gzip
import shutil
import types

import numpy as np
import pytest
import torch
from conftest import CLASSES, write_images
from PIL import Image

from osal import OsalError
from osal.config import Settings, Training
from osal.conventions import UNKNOWN
from osal.data import readers
from osal.data.augment import augment
from osal.data.images import Resizing, open_image
from osal.data.samples import Samples
from osal.data.split import make_split


def split_of(data, **options):
    return make_split(Settings(data=data, **options))


@pytest.mark.parametrize("test_folder", ["test", "val"])
def test_class_folders_with_a_class_missing_from_the_test_set(test_folder, tmp_path):
    write_images(tmp_path / "train", 2, 0, ["ant", "bee", "cat"])
    write_images(tmp_path / test_folder, 1, 0, ["ant", "cat"])
    (tmp_path / "train/.ipynb_checkpoints").mkdir()
    (tmp_path / "train/ant/._0.png").write_text("not an image")
    (tmp_path / "train/ant/loop").symlink_to(tmp_path / "train/ant")
    dataset = readers.read(str(tmp_path))
    assert dataset.classes == ["ant", "bee", "cat"]
    assert dataset.train.labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert dict(zip(dataset.test.ids, dataset.test.labels, strict=True)) == {
        f"{test_folder}/ant/0.png": 0,
        f"{test_folder}/cat/0.png": 2,
    }


def test_a_class_may_be_called_train_and_a_fifth_is_held_out(tmp_path):
    write_images(tmp_path, 10, 0, ["ant", "bee", "cat"])
    (tmp_path / "bee").rename(tmp_path / "train")
    (tmp_path / "cat").rename(tmp_path / "unknown")
    split = split_of(tmp_path)
    assert split.classes == ["ant", "train"]
    assert sorted(split.test.labels) == [UNKNOWN, UNKNOWN, 0, 0, 1, 1]
    assert not set(split.test.ids) & set(split.pool.ids)


def test_an_image_outside_the_class_folders_is_named(tmp_path):
    write_images(tmp_path, 10, 0)
    shutil.copy(tmp_path / "ant/0.png", tmp_path / "stray.png")
    with pytest.raises(OsalError, match=r"stray\.png .* no class folder"):
        split_of(tmp_path)


def test_idx_files(tmp_path):
    images = np.arange(4 * 3 * 3, dtype=np.uint8).reshape(4, 3, 3)
    header = bytes([0, 0, 8, 3]) + np.array(images.shape, ">u4").tobytes()
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images.tobytes()))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 4, 1, 0, 2, 1]))
    dataset = readers.read(str(tmp_path))
    assert np.array_equal(dataset.train.items, images)
    assert (dataset.train.labels.tolist(), dataset.classes) == ([1, 0, 2, 1], ["0", "1", "2"])
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(header + images.tobytes()[:-1]))
    with pytest.raises(OsalError, match="not a whole IDX file"):
        readers.read(str(tmp_path))


def test_npz_images_in_any_usual_layout(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), dtype=np.uint8)
    for variant in (images, images / 255, images.transpose(0, 3, 1, 2), images.astype(int)):
        np.savez(tmp_path / "data.npz", train_images=variant, train_labels=[[0], [1], [0], [1]])
        assert np.array_equal(readers.read(str(tmp_path / "data.npz")).train.items, images)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones((2, 2))}, "expected train_images or train_embeddings"),
        ({"train_embeddings": [[0, 1], [np.nan, 1]]}, "row 1 of train_embeddings"),
        ({"train_embeddings": np.ones((2, 2)), "train_labels": [0]}, "has 2 rows"),
        ({"train_embeddings": np.ones((2, 2)), "train_labels": [0, 2], "classes": ["a", "b"]}, "only 2 names"),
        ({"train_embeddings": np.array([{}, {}])}, "pickle"),
        ({"train_images": -np.ones((2, 4, 4))}, "from 0 to 255"),
    ],
)
def test_a_bad_npz_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(OsalError, match=message):
        readers.read(str(tmp_path / "data.npz"))


@pytest.mark.parametrize(
    ("name", "attribute"), [("cifar10", "CIFAR10"), ("SVHN", "SVHN"), ("fashion-mnist", "FashionMNIST")]
)
def test_torchvision_sets_by_name(name, attribute, monkeypatch):
    """The stand-ins have the attributes and array layouts of torchvision's classes."""
    parts = {
        "CIFAR10": {"data": np.zeros((2, 32, 32, 3), np.uint8), "targets": [1, 0], "classes": ["a", "b"]},
        "SVHN": {"data": np.zeros((2, 3, 32, 32), np.uint8), "labels": np.array([1, 0])},
        "FashionMNIST": {"data": torch.zeros(2, 28, 28).byte(), "targets": torch.tensor([1, 0]), "classes": ["a", "b"]},
    }
    monkeypatch.setattr(
        f"torchvision.datasets.{attribute}", lambda root, **_: types.SimpleNamespace(**parts[attribute])
    )
    dataset = readers.read(name)
    assert dataset.test.labels.tolist() == [1, 0]
    assert Resizing(32)(dataset.train.items).shape == (2, 3, 32, 32)


def test_a_failed_download_is_one_line(monkeypatch):
    def offline(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr("torchvision.datasets.CIFAR100", offline)
    with pytest.raises(OsalError, match=r"cannot download cifar100 .*no route"):
        readers.read("cifar100")


def test_the_split_depends_on_the_seed_alone(embeddings):
    first, again, other = (
        split_of(embeddings, seed=seed, strategy=name) for seed, name in ((0, "pal"), (0, "random"), (1, "pal"))
    )
    assert first.fingerprint() == again.fingerprint() != other.fingerprint()
    assert first.initial.tolist() == again.initial.tolist()
    assert np.bincount(first.pool.labels[first.initial]).tolist() == [5, 5]


def test_validation_images_come_out_of_the_pool(embeddings):
    split, train = split_of(embeddings, eval="validation"), np.load(embeddings)["train_embeddings"]
    assert sorted(map(int, [*split.pool.ids, *split.test.ids])) == list(range(720))
    assert np.array_equal(split.test.items, train[split.test.ids.astype(int)])
    assert len(split.test) == 144


@pytest.mark.parametrize("share", [0, 0.2, 0.9])
def test_unknown_share(share, embeddings):
    split = split_of(embeddings, unknown_share=share)
    assert np.delete(split.pool.labels == UNKNOWN, split.initial).mean() == pytest.approx(share, abs=0.005)
    assert len(split.initial) == 10


def test_pool_size_keeps_the_class_shares(embeddings):
    assert np.bincount(split_of(embeddings, known=6, pool_size=60).pool.labels).tolist() == [10] * 6


def test_unlabeled_images_are_unknown_unless_a_list_gives_an_sc_label(photos, tmp_path):
    write_images(tmp_path, 1, 5, ["ant", "bee", "cat"])
    (tmp_path / "extra.txt").write_text(
        'ant/0.png 0\nbee/0.png {"label": -1, "sc_label": 1}\ncat/0.png {"label": 77}\n'
    )
    np.savez(tmp_path / "extra.npz", train_images=np.zeros((3, 5, 5), np.uint8), train_labels=[0, 1, 2])
    for source, expected in (
        (tmp_path / "extra.txt", [-1, -1, 1]),
        (tmp_path, [-1] * 3),
        (tmp_path / "extra.npz", [-1] * 3),
    ):
        split = split_of(photos, unlabeled=source, initial="all")
        is_extra = np.array([name.startswith("unlabeled:") for name in split.pool.ids])
        assert sorted(split.pool.labels[is_extra]) == expected
        assert split.initial.tolist() == np.flatnonzero(~is_extra).tolist()
        assert (split.classes, len(Resizing(16)(split.pool.items))) == (CLASSES, 147)


def test_images_are_read_as_they_are_shown(tmp_path):
    Image.fromarray(np.full((2, 2), 128 * 257, np.uint16)).save(tmp_path / "deep.png")
    Image.new("RGBA", (2, 2), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "turned.jpg", exif=exif)
    (tmp_path / "empty.jpg").touch()
    assert open_image(str(tmp_path / "deep.png")).getpixel((0, 0)) == (128, 128, 128)
    assert open_image(str(tmp_path / "clear.png")).getpixel((0, 0)) == (255, 255, 255)
    assert open_image(str(tmp_path / "turned.jpg")).size == (2, 4)
    with pytest.raises(OsalError, match=r"cannot read the image .*empty\.jpg"):
        open_image(str(tmp_path / "empty.jpg"))


def test_detail_finer_than_the_training_images_is_removed():
    checks = (np.indices((64, 64)).sum(0) % 2 * 255).astype(np.uint8)
    samples = Samples.from_rows(checks[None], np.zeros(1))
    assert (
        Resizing(112, source_size=32)(samples.items).float().std() < 2 < 50 < Resizing(112)(samples.items).float().std()
    )


def test_each_image_gets_its_own_shift_and_flip():
    image = torch.arange(64, dtype=torch.uint8).view(8, 8)
    padded = np.pad(image.numpy(), 1, mode="edge")
    crops = [padded[top : top + 8, left : left + 8] for top in range(3) for left in range(3)]
    batch = augment(image.expand(300, 3, 8, 8), Training(shift=0.125, flip=True), torch.Generator().manual_seed(0))
    assert {each[2].numpy().tobytes() for each in batch} == {
        view.tobytes() for crop in crops for view in (crop, crop[:, ::-1])
    }
