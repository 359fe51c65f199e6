import shutil

import numpy as np
import pytest
from conftest import CLASSES, QUICK, blobs
from helpers import read_csv

import osal
from osal import OsalError


@pytest.mark.parametrize(("per_class", "calibration_images"), [(100, 300), (1500, 450)])
def test_the_threshold_keeps_its_share_of_new_knowns(per_class, calibration_images, tmp_path):
    """With few labels by cross-validation, and with many on held-out ones."""
    (train, labels), (new, new_labels) = blobs(per_class, 1), blobs(1000, 2)
    np.savez(
        tmp_path / "data.npz",
        train_embeddings=train,
        train_labels=labels,
        classes=CLASSES,
        test_embeddings=new,
        test_labels=new_labels,
    )
    np.savez(tmp_path / "new.npz", train_embeddings=new)
    result = osal.train(out=tmp_path / "run", data=tmp_path / "data.npz", known_classes=CLASSES[:3])
    (tmp_path / "data.npz").unlink()
    for accept in (0.8, 0.95):
        predictions = osal.predict(result.folder, tmp_path / "new.npz", accept=accept, out=tmp_path / "labels.csv")
        said = np.array([row["label"] for row in predictions.rows])
        # A twin that saw fewer labels is less sure of itself, so cross-validation errs towards keeping.
        assert accept - 0.03 < (said[new_labels < 3] != "unknown").mean() < accept + 0.08
    assert predictions.calibration_images == calibration_images
    assert list(read_csv(tmp_path / "labels.csv")[0]) == ["id", "label", "confidence", "score"]
    truth = np.array([*CLASSES[:3], *["unknown"] * 3])[new_labels]
    assert result.test.metrics[0]["open_accuracy"] == pytest.approx((said == truth).mean())
    assert result.test.metrics[0]["ece"] < 0.03


def test_an_image_a_folder_or_the_pool(photos, tmp_path):
    osal.train(out=tmp_path / "run", data=photos, known_classes="ant,bee", encoder="convnet", learner="oe", **QUICK)
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert [(row["id"], row["label"]) for row in osal.predict(run, photos / "test/bee/1.png").rows] == [
        ("1.png", "bee")
    ]
    labels = {row["id"]: row["label"] for row in osal.predict(run, photos).rows}
    assert len(labels) == 192
    assert {label for name, label in labels.items() if "/fox/" in name} == {"unknown"}
    assert {row["id"]: row["label"] for row in osal.predict(run).rows}.items() <= labels.items()


def test_refusals(embeddings, photos, tmp_path):
    run = osal.train(out=tmp_path / "run", data=embeddings).folder
    np.savez(tmp_path / "narrow.npz", train_embeddings=np.ones((2, 3)))
    with pytest.raises(OsalError, match="takes embeddings, and the data holds images"):
        osal.predict(run, photos)
    with pytest.raises(OsalError, match="width 16, not 3"):
        osal.predict(run, tmp_path / "narrow.npz")
    with pytest.raises(OsalError, match=r"expected a \.csv"):
        osal.predict(run, out=run / "osal.db")
    with pytest.raises(OsalError, match="is a run"):
        osal.evaluate(run, out=run)
    with pytest.raises(OsalError, match="has no threshold"):
        osal.predict(osal.train(out=tmp_path / "one", data=embeddings, initial=1).folder)
