"""Learners and detectors on an SC-OOD benchmark, with a frozen encoder.

python benchmarks/detection.py {table,gradients,sweep,ablation} ROOT/imglist/benchmark_cifar10 ENCODER OUT
"""

import sys
from pathlib import Path

from tables import heading, percent, row

import osal

GRADIENT_IMAGES = 1000
DETECTORS = {
    "plain": "msp,maxlogit,energy,odin:step=0,knn,mahalanobis,mahalanobis-relative,vim",
    "plain+neck": "msp,energy,react,dice,dice-react,ash-p,ash-b,ash-s",
    "oe": "msp,energy",
    "udg": "msp,energy",
    "proser": "proser,energy",
    "godin": "godin:step=0,godin:step=0:score=g",
    "godin:head=i": "godin:step=0",
    "godin:head=e": "godin:step=0",
    "ova": "ova",
    "e2oal": "energy",
    "selftrain": "knownmass,energy",
}
ABLATION = [
    *("plain+neck", "oe", "udg:filter=thresh:auxiliary=0", "udg:filter=sort:auxiliary=0", "udg:filter=none"),
    *("udg:auxiliary=0", "udg", "udg:clusters=500", "udg:clusters=1000", "udg:clusters=3000"),
]


def trained(learner):
    folder = OUT / learner.replace(":", "-")
    if folder.exists():
        return osal.resume(folder)
    name, _, neck = learner.partition("+")
    data = LISTS / f"train_{LISTS.name.removeprefix('benchmark_')}.txt"
    options = {"learner": name, "neck": 256 if neck else None, "encoder": ENCODER}
    if name.startswith("udg"):
        options["learner"] += ":warm_iterations=0"
    return osal.train(data=data, unlabeled=LISTS / "train_tin.txt", out=folder, **options)


def scores(run, detectors, sample=None):
    """FPR95 / AUROC on each set, by detector."""
    cells = {}
    for each in osal.evaluate(run.folder, LISTS, detectors, sample=sample).metrics:
        if each["protocol"] == "sc" and each["dataset"] != "mean":
            cells.setdefault(each["detector"], []).append(percent(each["fpr95"], each["auroc"]))
    return cells


def table(detectors_of=DETECTORS, sample=None):
    heading("Learner", "Accuracy", "Detector", "Other CIFAR", "Tiny-ImageNet")
    for learner, detectors in detectors_of.items():
        run = trained(learner)
        for detector, cells in scores(run, detectors, sample).items():
            row(learner, percent(run.rounds[0]["accuracy"]), detector, *cells)


def gradients():
    table({"plain": "odin:step=0,odin", "godin": "godin:step=0,godin"}, GRADIENT_IMAGES)


def sweep():
    grid = [f"odin:temperature={heat}:step={step}" for heat in (1, 10, 1000) for step in (0, 0.0014, 0.005)]
    table({"plain": grid}, GRADIENT_IMAGES)


def ablation():
    heading("Learner", "Admitted", "Right", "Accuracy", "Other CIFAR", "Tiny-ImageNet")
    for learner in ABLATION:
        run = trained(learner)
        last = run.rounds[-1]
        cells = scores(run, "msp")["msp"]
        row(learner, last["admitted"], last["admitted_right"] or 0, percent(last["accuracy"]), *cells)


if __name__ == "__main__":
    LISTS = Path(sys.argv[2])
    ENCODER = sys.argv[3]
    OUT = Path(sys.argv[4])
    {"table": table, "gradients": gradients, "sweep": sweep, "ablation": ablation}[sys.argv[1]]()
