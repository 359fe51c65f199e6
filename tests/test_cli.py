import subprocess
import sys

import numpy as np
import pytest
from helpers import read_csv

from osal import registry

QUICK = ("--set", "training.min_steps=20", "--set", "training.epochs=1")


def test_the_default_run_ends_with_its_benchmark(osal_command, tmp_path):
    status, output, _ = osal_command("run", "--strategy", "pal", "--budget", 500, "--rounds", 1, *QUICK)
    assert status == 0
    for text in ("synthetic", "24,000 images", "Precision", "FPR95", "sc fonts", "dd mean", "The mean is over 4 sets"):
        assert text in output
    assert len(read_csv(tmp_path / "runs/glyphs-pal-1/queries.csv")) == 500


def test_train_evaluate_predict_and_resume(osal_command, embeddings, tmp_path):
    assert (
        osal_command("train", "--data", embeddings, "--known", 3, "--learner", "oe", "--out", "model", *QUICK)[0] == 0
    )
    status, output, _ = osal_command("evaluate", "model", "--detectors", "msp,react:percentile=80")
    assert status == 0
    assert "react:percentile=80" in output
    assert len(read_csv(tmp_path / "model/evaluation-1/scores.csv")) == 2 * 360
    assert "1,080 images" in osal_command("predict", "model", embeddings, "--out", "labels.csv")[1]
    assert "Saved in model" in osal_command("resume", "model")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --strategy pla", "did you mean 'pal'"),
        ("run --strategy missing.py", "cannot load the strategy missing.py"),
        ("run --strategy pal:unknown_shar=1", "did you mean 'strategy.unknown_share'"),
        ("run --budget 0", "budget = 0: input should be greater than 0"),
        ("run --budget many", "Invalid value for '--budget'"),
        ("run --bugdet 5", "No such option"),
        ("run --set training.epoch=3", "did you mean 'training.epochs'"),
        ("run --set rounds", "--set takes KEY=VALUE"),
        ("run --config nowhere.yaml", "no file or config named 'nowhere.yaml'"),
        ("run --data nowhere", "no data at nowhere"),
        ("run --device gpu9", "cannot use the device"),
        ("run --known 2 --known-classes a,b", "not both"),
        ("run --data DATA --known 7", "has 6 classes"),
        ("run --data DATA --known-classes cat,dogg", "did you mean 'dog'"),
        ("run --data DATA --known-classes cat,unknown", "cannot be a class name"),
        ("run --data DATA --initial 121", "has 120 images"),
        ("run --data DATA --encoder convnet", "holds embeddings"),
        ("run --data DATA --unlabeled glyphs", "glyphs holds images"),
        ("run --data DATA --detector odin", "needs pixels"),
        ("run --data DATA --detector ash-s", "needs a ReLU layer"),
        ("run --data DATA --learner udg --set neck=0", "needs a ReLU layer"),
        ("run --data DATA --benchmark nowhere", "no benchmark at"),
        ("run --encoder dinov3000", "no encoder named 'dinov3000'"),
        ("run --strategy limit-all-knowns", "no strategy named"),
        ("run --data DATA --aux-encoder dinov2", "takes a pretrained encoder, and images"),
        ("compare --strategies pal,radnom", "did you mean 'random'"),
        ("compare --strategies pal+uddg", "did you mean 'udg'"),
        ("compare --seeds 0", "seeds = 0"),
        ("compare --jobs 0", "jobs = 0"),
        ("compare --reference margin", "no compared strategy named 'margin'"),
        ("compare --target 90", "target = 90"),
        ("report nowhere", "nowhere holds no run"),
        ("check pla", "did you mean 'pal'"),
        ("resume nowhere", "nowhere holds no run"),
        ("predict nowhere --out labels.csv", "nowhere holds no run"),
        ("list entrpy", "did you mean 'entropy'"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(arguments, message, osal_command, embeddings, tmp_path):
    status, _, errors = osal_command(*(embeddings if word == "DATA" else word for word in arguments.split()))
    assert status != 0
    assert errors.startswith("error: ")
    assert errors.count("\n") == 1
    assert message in errors
    assert not list(tmp_path.iterdir())


def test_list_shows_every_method(osal_command):
    words = osal_command("list")[1].split()
    assert all(name in words for names in registry.METHODS.values() for name in names)
    assert "weight = 0.25" in osal_command("list", "pal")[1]


def test_names_stay_text(osal_command, embeddings, tmp_path):
    np.savez(tmp_path / "[red]$x^.npz", **dict(np.load(embeddings)) | {"classes": ["=1+1", *"bcdef"]})
    output = osal_command("run", "--data", "[red]$x^.npz", "--known-classes", "=1+1,b", "--rounds", 0, "--out", "run")[
        1
    ]
    assert "[red]$x^.npz" in output
    assert {row["answer"] for row in read_csv(tmp_path / "run/initial.csv")} == {"'=1+1", "b"}


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "osal", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--budget" in done.stdout
    assert not {"torch", "numpy"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
