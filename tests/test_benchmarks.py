import json
import shutil

import numpy as np
import pytest
from conftest import CLASSES, QUICK, write_images
from helpers import read_csv

import osal
from osal import OsalError
from osal.evaluation.metrics import METRICS, auroc, scood_metrics
from osal.models.pretrained import Embedder

KNOWN = ["bee", "cat", "eel"]


def line(path, label, sc_label):
    return f"{path} {json.dumps({'label': label, 'sc_label': sc_label, 'full_label': 99})}\n"


@pytest.fixture
def lists(photos, tmp_path):
    """SC-OOD's layout. `web` shows two of the data's classes, one of them known, and something else."""
    folder, images = tmp_path / "imglist/benchmark_zoo", tmp_path / "images"
    folder.mkdir(parents=True)
    shutil.copytree(photos, images / "zoo")
    write_images(images / "web", 4, 7, ["ant", "cat", "fox"])
    for split, count in (("train", 24), ("test", 8)):
        rows = [line(f"zoo/{split}/{name}/{i}.png", k, k) for k, name in enumerate(CLASSES) for i in range(count)]
        (folder / f"{split}_zoo.txt").write_text("".join(rows))
    web = [line(f"web/{name}/{i}.png", -1, k) for name, k in (("ant", 0), ("cat", 2), ("fox", -1)) for i in range(4)]
    for name, rows in (("test_web", web), ("train_web", web), ("test_fox", web[8:])):
        (folder / f"{name}.txt").write_text("".join(rows))
    return folder


@pytest.fixture(scope="module")
def model(photos, tiny_timm, tmp_path_factory):
    options = {"data": photos, "known_classes": KNOWN, "encoder": tiny_timm, "image_size": 32}
    return osal.train(out=tmp_path_factory.mktemp("model"), **options).folder


def test_metrics_follow_from_the_scores_under_both_protocols(model, lists, tmp_path):
    evaluation = osal.evaluate(model, lists, "msp,energy", out=tmp_path / "out", mmd=True)
    metrics, scores = read_csv(tmp_path / "out/metrics.csv"), read_csv(tmp_path / "out/scores.csv")
    assert list(metrics[0])[:12] == ["detector", "protocol", "dataset", *METRICS]
    assert list(scores[0]) == ["detector", "dataset", "id", "label", "prediction", "score"]
    assert [(row["protocol"], row["dataset"]) for row in metrics[:6]] == [
        (protocol, name) for protocol in ("sc", "dd") for name in ("fox", "web", "mean")
    ]
    assert [int(row["label"]) for row in scores if row["dataset"] == "web"][:12] == [-1] * 4 + [2] * 4 + [-1] * 4
    assert {row["prediction"] for row in scores} == {"1", "2", "4"}
    for row in (row for row in evaluation.metrics if row["dataset"] != "mean"):
        joined = [
            each
            for each in scores
            if each["detector"] == row["detector"] and each["dataset"] in ("zoo", row["dataset"])
        ]
        labels = [int(each["label"]) if row["protocol"] == "sc" or each["dataset"] == "zoo" else -1 for each in joined]
        found, predicted = (np.array([float(each[key]) for each in joined]) for key in ("score", "prediction"))
        assert scood_metrics(found, np.array(labels), predicted).items() <= row.items()
    energy = [row for row in scores if row["detector"] == "energy"]
    known = np.array([float(row["score"]) for row in energy if row["label"] != "-1"])
    foxes = np.array([float(row["score"]) for row in energy if row["id"].startswith("web/fox")])
    assert evaluation.metrics[7]["unseen_auroc"] == pytest.approx(auroc(known, foxes))  # the pool has ants
    fox, web, mean = evaluation.metrics[:3]
    assert mean["auroc"] == pytest.approx((fox["auroc"] + web["auroc"]) / 2)
    assert fox["mmd"] > web["mmd"]
    assert (mean["sets"], evaluation.note) == (2, "The mean is over 2 sets; SC-OOD's is over six.")
    for name in ("histograms", "roc", "reliability"):
        assert (tmp_path / f"out/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_network_runs_once_for_all_detectors(model, lists, tmp_path, monkeypatch):
    passes, original = [], Embedder.inputs
    monkeypatch.setattr(
        Embedder, "inputs", lambda self, samples: passes.append(len(samples)) or original(self, samples)
    )
    osal.evaluate(model, lists, "msp,energy,maxlogit,knn,vim", out=tmp_path / "out", sample=12)
    assert passes == [12, 4, 12]


def test_the_lists_serve_as_data_unlabelled_set_and_benchmark(lists, tmp_path):
    options = {"data": lists / "train_zoo.txt", "unlabeled": lists / "train_web.txt", "benchmark": lists}
    learner = "udg:filter=sort:purity=0.5:weight=0"
    result = osal.train(out=tmp_path / "run", encoder="convnet", learner=learner, **options, **QUICK)
    assert {row["answer"] for row in read_csv(tmp_path / "run/initial.csv")} == set(CLASSES)
    assert result.rounds[0]["admitted"] == 6 >= result.rounds[0]["admitted_right"] >= 2
    assert len(read_csv(tmp_path / "run/benchmark/metrics.csv")) == len(result.benchmark.metrics) == 6


def test_openood_s_lists(model, lists, tmp_path):
    folder = tmp_path / "benchmark_imglist/zoo"
    folder.mkdir(parents=True)
    (tmp_path / "images").rename(tmp_path / "images_classic")
    (folder / "test_zoo.txt").write_text("".join(f"zoo/test/{name}/0.png {k}\n" for k, name in enumerate(CLASSES)))
    (folder / "test_other.txt").write_bytes(b"\xef\xbb\xbfweb/fox/0.png -1\r\n\r\nweb/fox/1.png 2\r\n")
    osal.evaluate(model, folder, out=tmp_path / "out")
    assert [int(row["label"]) for row in read_csv(tmp_path / "out/scores.csv")] == [-1, 1, 2, -1, 4, -1, -1, -1]


def test_openood_s_repeated_lists_and_lists_of_known_classes_are_no_ood_sets(model, lists, tmp_path):
    known = "".join(f"zoo/test/{name}/0.png {k}\n" for k, name in enumerate(CLASSES))
    (lists / "test_zoo_mos.txt").write_text('zoo/test/ant/0.png { "group_label": 0 ,"class_label": 0 }\n')
    (lists / "test_zoo_full.txt").write_text(known)
    (lists / "test_zooc.txt").write_text(known.replace("zoo/", "not-downloaded/"))
    (lists / "test_svhn.txt").write_text("web/fox/0.png 3\n")
    shutil.copy(lists / "test_fox.txt", lists / "test_fox_full.txt")
    evaluation = osal.evaluate(model, lists, out=tmp_path / "out")
    assert {row["dataset"] for row in evaluation.metrics} == {"svhn", "fox", "web", "mean"}
    assert "other lists: test_fox_full.txt, test_zoo_full.txt, test_zoo_mos.txt." in evaluation.note
    assert "has -1: test_zooc.txt." in evaluation.note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("web/fox/9.png -1", "no image at .*9.png"),
        ("web/fox/0.png", "expected a relative path"),
        ("/etc/0.png -1", "expected a relative path"),
        ('web/ant/0.png {"label": -1, "sc_label": "cat"}', "expected a relative path"),
        ('web/ant/0.png {"label": -1, "sc_label": 6}', "no class number 6"),
        ("web/fox/1.png -1", "web/fox/1.png is already on line 2"),
    ],
)
def test_a_bad_line_is_named_before_scoring(text, message, model, lists, tmp_path):
    with (lists / "test_fox.txt").open("a") as file:
        file.write(text)
    with pytest.raises(OsalError, match=rf"test_fox.txt, line 5: {message}"):
        osal.evaluate(model, lists, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_benchmark_for_other_classes_is_refused(model, lists):
    known = lists / "test_zoo.txt"
    known.write_text("".join(f"zoo/test/{name}/0.png {k}\n" for k, name in enumerate(reversed(CLASSES))))
    with pytest.raises(OsalError, match="line 1: class 0 is 'fox' here, and 'ant' in the run's data"):
        osal.evaluate(model, lists)
    known.write_text("zoo/test/bee/0.png 1\n")
    with pytest.raises(OsalError, match="no image of the class 'cat'"):
        osal.evaluate(model, lists)
    known.unlink()
    with pytest.raises(OsalError, match=r"test_zoo\.txt is missing"):
        osal.evaluate(model, lists)


MAP = """\
known: images/zoo/test
sets:
  web:
    folder: images/web
    classes:
      fox: eel
    images:
      cat/0.png: unknown
      ant/3.png: bee
"""


def test_a_benchmark_from_class_folders(model, lists, tmp_path):
    (tmp_path / "map.yaml").write_text(MAP)
    osal.evaluate(model, tmp_path / "map.yaml", out=tmp_path / "out")
    labels = [int(row["label"]) for row in read_csv(tmp_path / "out/scores.csv") if row["dataset"] == "web"]
    assert labels == [-1, -1, -1, 1, -1, 2, 2, 2, 4, 4, 4, 4]


def test_an_unreadable_image_is_left_out_of_a_map_unless_the_map_names_it(model, lists, tmp_path):
    (tmp_path / "map.yaml").write_text(MAP)
    (tmp_path / "images/web/fox/0.png").write_text("lost")
    assert "fox/0.png (it is damaged" in osal.evaluate(model, tmp_path / "map.yaml", out=tmp_path / "out").note
    (tmp_path / "images/web/cat/0.png").write_text("lost")
    with pytest.raises(OsalError, match="line 8: cannot read the image"):
        osal.evaluate(model, tmp_path / "map.yaml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fox: eel", "fox: eal", "line 6: no class named 'eal'; did you mean 'eel'"),
        ("fox: eel", "foxes: eel", "line 6: no folder named 'foxes'"),
        ("ant/3", "ant/4", "line 9: no image named 'ant/4.png'"),
        ("images/web", "web", "line 4: no images in"),
        ("classes:", "class:", "line 5: no key named 'class'"),
    ],
)
def test_a_bad_map_is_named_with_its_line(old, new, message, model, lists, tmp_path):
    (tmp_path / "map.yaml").write_text(MAP.replace(old, new))
    with pytest.raises(OsalError, match=f"map.yaml, {message}"):
        osal.evaluate(model, tmp_path / "map.yaml")
