"""What a run leaves out of its pool and its test set, and how it says so."""

import os
import shutil
import struct
import zlib

import numpy as np
import pytest
from conftest import blobs, write_images
from helpers import read_csv
from PIL import Image

import osal
from osal import OsalError
from osal.cli import display
from osal.config import Settings
from osal.data.split import make_split
from osal.data.summary import Summary

PHOTO = Image.linear_gradient("L").rotate(30).convert("RGB")


def split_of(data, **options):
    return make_split(Settings(data=data, **options))


def save(path, copies):
    vectors, labels = blobs(20, 1)
    np.savez(path, train_embeddings=np.tile(vectors, (copies, 1)), train_labels=np.tile(labels, copies))
    return path


@pytest.mark.parametrize(("scored_on", "sizes"), [("test", (288, 72)), ("validation", (231, 57))])
def test_copies_stay_on_one_side_of_a_split(scored_on, sizes, tmp_path):
    source = save(tmp_path / "thrice.npz", 3)
    split = split_of(source, eval=scored_on)
    assert set(split.pool.digests).isdisjoint(split.test.digests)
    assert (len(split.pool), len(split.test), split.overlap) == (*sizes, {})
    sampled = split_of(source, eval=scored_on, pool_size=200, initial=1)
    assert set(sampled.pool.digests).isdisjoint(sampled.test.digests)
    assert len(split_of(source, eval=scored_on, separate_copies=False).overlap) > 30


@pytest.mark.parametrize("options", [{}, {"eval": "validation"}, {"pool_size": 60, "unknown_share": 0.5}])
def test_without_copies_the_setting_changes_nothing(options, tmp_path):
    source = save(tmp_path / "once.npz", 1)
    apart, together = (split_of(source, separate_copies=value, **options) for value in (True, False))
    assert apart.fingerprint() == together.fingerprint()


def test_test_images_leave_the_pool_whichever_source_brings_them(tmp_path):
    write_images(tmp_path / "data/train", 10, 0)
    write_images(tmp_path / "data/test", 2, 1)
    write_images(tmp_path / "more", 1, 2)
    shutil.copy(tmp_path / "data/test/ant/0.png", tmp_path / "data/train/ant/copy.png")
    shutil.copy(tmp_path / "data/test/bee/0.png", tmp_path / "more/copy.png")
    split = split_of(tmp_path / "data", unlabeled=tmp_path / "more")
    assert split.overlap == {"test/ant/0.png": "train/ant/copy.png", "test/bee/0.png": "unlabeled:copy.png"}
    assert (len(split.pool), len(split.test)) == (66, 12)
    for seed in range(8):
        tuning = split_of(tmp_path / "data", eval="validation", seed=seed)
        assert "train/ant/copy.png" not in [*tuning.pool.ids, *tuning.test.ids]
    shutil.copytree(tmp_path / "data/train", tmp_path / "data/test", dirs_exist_ok=True)
    (tmp_path / "data/train/ant/copy.png").unlink()
    with pytest.raises(OsalError, match=r"every training image .* is a copy of a test image"):
        split_of(tmp_path / "data")


def truncated(path):
    PHOTO.save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])


def vast(path):
    """A header that promises 400 megapixels."""
    PHOTO.save(path)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "spoil", "reason"),
    [
        ("cut.jpg", truncated, "runcated"),
        ("cut.png", truncated, "runcated"),
        ("empty.png", lambda path: path.touch(), "it is empty"),
        ("page.jpg", lambda path: path.write_text("<html>404</html>"), "in no image format"),
        ("dangling.jpg", lambda path: path.symlink_to("gone"), "No such file"),
        ("itself.jpg", lambda path: path.symlink_to(path), "symbolic links"),
        ("pipe.jpg", os.mkfifo, "not a file"),
        ("vast.png", vast, "over 250 megapixels"),
        ("sparse.tif", lambda path: (path.touch(), os.truncate(path, 2 * 10**9)), "over 1 GB"),
    ],
)
def test_a_bad_image_is_named_and_left_out_of_a_run_and_a_project(name, spoil, reason, tiny_timm, tmp_path):
    write_images(tmp_path / "data", 6, 0, ["ant", "bee"])
    spoil(tmp_path / "data/ant" / name)
    options = {"data": tmp_path / "data", "encoder": tiny_timm, "image_size": 32}
    osal.run(out=tmp_path / "run", initial=1, rounds=1, budget=2, **options)
    (row,) = read_csv(tmp_path / "run/unreadable.csv")
    assert row["id"] == f"ant/{name}"
    assert reason in row["problem"]
    status = osal.init(tmp_path / "project", classes="ant", **options)
    assert (status.images, list(status.unreadable)) == (12, [f"ant/{name}"])


def test_unreadable_images_leave_the_split_as_it_is_without_them(tmp_path, monkeypatch):
    write_images(tmp_path, 10, 0)
    clean = split_of(tmp_path).fingerprint()
    whole = (tmp_path / "ant/0.png").read_bytes()
    (tmp_path / "ant/cut.png").write_bytes(whole[:200])
    (tmp_path / "bee/blotted.png").write_bytes(whole[:41] + bytes(50) + whole[91:])
    (tmp_path / "stray.jpg").touch()
    split = split_of(tmp_path)
    assert (split.fingerprint(), list(split.unreadable)) == (clean, ["ant/cut.png", "bee/blotted.png", "stray.jpg"])

    tried = []
    monkeypatch.setattr("osal.data.readable._is_whole_png", tried.append)
    assert split_of(tmp_path).fingerprint() == clean
    assert tried == [str(tmp_path / name) for name in split.unreadable]


def test_a_source_with_no_readable_image_is_refused(tmp_path):
    (tmp_path / "list.csv").write_text("path,label\na.png,ant\nb.png,bee\n")
    with pytest.raises(OsalError, match=r"no image can be read; the first is .*a\.png: No such file"):
        split_of(tmp_path / "list.csv")


def test_an_unreadable_image_in_a_benchmark_s_list_is_an_error(tiny_timm, tmp_path):
    write_images(tmp_path / "images", 10, 0, ["ant", "bee"])
    (tmp_path / "images/ant/0.png").write_text("lost")
    lines = "".join(f"{name}/{n}.png {label}\n" for label, name in enumerate(["ant", "bee"]) for n in range(10))
    (tmp_path / "own.txt").write_text(lines)
    assert list(split_of(tmp_path / "own.txt").unreadable) == ["ant/0.png"]
    (tmp_path / "imglist/benchmark_zoo").mkdir(parents=True)
    (path := tmp_path / "imglist/benchmark_zoo/train_zoo.txt").write_text(lines)
    with pytest.raises(OsalError, match=r"cannot read the image .*ant/0\.png"):
        osal.train(data=path, encoder=tiny_timm, image_size=32, out=tmp_path / "run")


def test_a_run_says_what_it_found_and_prediction_goes_on(tiny_timm, osal_command, tmp_path):
    for seed, (split, count) in enumerate({"Training": 6, "Testing": 2, "dev": 1}.items()):
        write_images(tmp_path / "data" / split, count, seed, ["ant", "bee"])
    (tmp_path / "data/Testing/ant/bad.jpg").write_text("lost")
    (tmp_path / "data/Training/bee/flight.mp4").touch()
    status, output = osal_command(
        "train", "--data", "data", "--encoder", tiny_timm, "--image-size", 32, "--out", "run"
    )[:2]
    assert status == 0
    assert "Training/ 12 (for training), Testing/ 5 (for testing), dev/ 2 (not used)" in output
    assert "Classes ant 9, bee 8" in output
    assert "videos: Training/bee/flight.mp4" in output
    assert [row["id"] for row in read_csv(tmp_path / "run/unreadable.csv")] == ["Testing/ant/bad.jpg"]
    assert "Testing/ant/bad.jpg: it is damaged" in osal_command("predict", "run", "data", "--out", "out.csv")[1]
    assert len(read_csv(tmp_path / "out.csv")) == 18


def test_a_thousand_classes_take_one_line(capsys):
    display.show_summary(Summary(classes={f"n{number}": 700 + number for number in range(1000)}))
    assert capsys.readouterr().out == (
        "Classes 1,000 with 700 to 1,699 images each: n0 700, n1 701, n2 702, n3 703, n4 704, ...,"
        " n998 1,698, n999 1,699\n"
    )
