"""A project's threshold, its audit's intervals and its search for wrong labels, against the truth.

python benchmarks/project_simulation.py CIFAR10.npz CIFAR100.npz [FIRST_SEED]
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tables import heading, percent, row

import osal
from osal.config import layered
from osal.data.split import make_split
from osal.project.audit import draw_audit, estimates
from osal.project.batches import next_batch
from osal.project.folder import ProjectFolder
from osal.project.model import ProjectModel
from osal.project.pool import ProjectPool
from osal.project.status import suspects

SEEDS, BATCHES, AUDITS, SPOILT = 4, 6, 25, 6


def play(project, pool, names):
    for _ in range(BATCHES):
        batch = next_batch(pool, project.log(), 48)
        with project.writing() as log:
            questions = log.issue(batch, "file").questions
            log.record([(each.id, each.key, names[each.key]) for each in questions], "simulation")


def rates(labels, truth, wanted):
    right = ((labels == truth) & np.isin(truth, wanted)).sum()
    return right / max(np.isin(labels, wanted).sum(), 1), right / max(np.isin(truth, wanted).sum(), 1)


def measure(split, folder, found):
    np.savez(folder / "pool.npz", train_embeddings=split.pool.items)
    osal.init(folder / "project", folder / "pool.npz", split.classes)
    project, classes = ProjectFolder(folder / "project"), range(len(split.classes))
    pool = ProjectPool(project, project.log())
    truth = split.pool.labels[np.array(pool.ids, int)]
    names = {key: [*split.classes, "unknown"][label] for key, label in zip(pool.keys, truth, strict=True)}
    with project.writing() as log:
        first = [pool.question(row) for row in pool.rows(pool.files[str(row)] for row in split.initial)]
        log.record([(each.id, each.key, names[each.key]) for each in first], "simulation")
    play(project, pool, names)

    model = ProjectModel(pool, project.log())
    left, verdicts = model.unanswered, model.decisions
    found["balanced"].append(rates(verdicts.labels[left], truth[left], classes))
    ranked = left[np.argsort(-verdicts.scores[left])]
    right = np.cumsum(verdicts.nearest[ranked] == truth[ranked])
    found["best"].append((2 * right / (np.arange(1, len(left) + 1) + (truth[left] >= 0).sum())).max())
    strict = np.where(verdicts.scores >= model.cut(0.8)[0], verdicts.nearest, -1)
    found["strict"].append(rates(strict[left], truth[left], classes))
    sure = left[(verdicts.confidence[left] >= 0.9) & (verdicts.labels[left] >= 0)]
    found["sure"] += (verdicts.labels[sure] == truth[sure]).tolist()

    for _ in range(AUDITS):
        model.log.batches.append(model.log.batches[-1])  # a new batch number gives a new draw
        *by_class, knowns = estimates(draw_audit(model).strata, split.classes, names.get, str)
        found["knowns"].append(knowns.low <= (truth[left] >= 0).sum() <= knowns.high)
        for label, name in enumerate(split.classes):
            true_rates = rates(verdicts.labels[left], truth[left], [label])
            for key, intervals, rate in zip(("precision", "recall"), by_class, true_rates, strict=True):
                if each := intervals[name]:
                    found[key].append((each.low <= rate <= each.high, each.high - each.low))

    rng, log = np.random.default_rng(0), project.log()
    spoilt = [pool.keys[row] for row in rng.choice(np.flatnonzero(model.labels >= -1), SPOILT, replace=False)]
    for key in spoilt:
        wrong = rng.choice([name for name in split.classes if name != names[key]])
        log.latest[key] = replace(log.latest[key], answer=wrong)
    flagged = {pool.files[each.id] for each in suspects(ProjectModel(pool, log))}
    found["flags"].append((len(flagged & set(spoilt)), len(flagged - set(spoilt))))


if __name__ == "__main__":
    cifar10, cifar100, *first_seed = sys.argv[1:]
    conditions = {
        "4 of 10 classes": {"data": cifar10, "known": 4, "pool_size": 10_000},
        "6 of 100 classes": {"data": cifar100, "known": 6, "pool_size": 20_000},
        "6 classes, 2% of the pool": {"data": cifar100, "known": 6, "unknown_share": 0.98},
    }
    columns = "Precision / recall", "F1 / best cut's", "With 0.8 asked", "Sure ones right"
    heading("Known", *columns, "Cover: precision / recall / knowns", "Width", "Spoilt found / false alarms")
    for condition, options in conditions.items():
        found = defaultdict(list)
        for seed in int(*first_seed) + np.arange(SEEDS):
            with TemporaryDirectory() as folder:
                measure(make_split(layered(options | {"seed": int(seed), "initial": 1})), Path(folder), found)
        mean = {key: np.mean(values, axis=0) for key, values in found.items()}
        f1 = np.mean([2 * p * r / (p + r) for p, r in found["balanced"]])
        cover, width = zip(mean["precision"], mean["recall"], strict=True)
        cells = mean["balanced"], (f1, mean["best"]), mean["strict"], [mean["sure"]], (*cover, mean["knowns"]), width
        row(condition, *(percent(*cell) for cell in cells), "{:.1f} / {:.1f}".format(*mean["flags"]))
