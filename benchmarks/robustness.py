"""`scout` against `random`, and `selftrain` against `plain`, away from the settings that they were tuned on.

python benchmarks/robustness.py --cifar10 A.npz --cifar100 B.npz [--images FOLDER] [--photos FOLDER] --out DIR
"""

import argparse
from pathlib import Path

import numpy as np
from tables import heading, interval, percent, row

import osal
from osal.simulation.report.statistics import estimate

STRATEGIES = ("random", "scout", "scout+selftrain")
COMMON = {"pool_size": 10_000, "rounds": 5, "initial": 2, "budget": 100, "limits": False}


def long_tailed(embeddings, labels, rng):
    """Class sizes from 500 down to 10. The test set stays balanced, so its accuracy is balanced accuracy."""
    sizes = rng.permutation(np.geomspace(500, 10, labels.max() + 1).astype(int))
    rows = np.concatenate([np.flatnonzero(labels == label)[:size] for label, size in enumerate(sizes)])
    return embeddings[rows], labels[rows]


def with_near_duplicates(embeddings, labels, rng):
    """Half of the pool is 20 slightly changed copies each of 250 images."""
    some = rng.choice(len(labels), 5000, replace=False)
    copied = np.repeat(some[:250], 20)
    noise = rng.normal(0, 0.15 * embeddings.std(), embeddings[copied].shape)
    return np.r_[embeddings[some], embeddings[copied] + noise].astype("f4"), np.r_[labels[some], labels[copied]]


def altered(source, change, out):
    arrays, path = dict(np.load(source)), out / f"{change.__name__}.npz"
    changed = change(arrays["train_embeddings"], arrays["train_labels"], np.random.default_rng(0))
    np.savez(path, **arrays | dict(zip(("train_embeddings", "train_labels"), changed, strict=True)))
    return path


def conditions(given):
    usual = {"data": given.cifar100, "known": 20}
    yield "CIFAR-10, 4 known", {"data": given.cifar10, "known": 4, "budget": 50}
    yield "CIFAR-100, 20 drawn as known", usual
    yield "2% known", {"data": given.cifar10, "known": 4, "unknown_share": 0.98, "pool_size": 17_000, "budget": 50}
    yield "60% known", usual | {"known": 60, "budget": 200}
    yield "100% known", usual | {"known": 100, "budget": 200}
    yield "long tail", usual | {"data": altered(given.cifar100, long_tailed, given.out)}
    yield "near-duplicates", usual | {"data": altered(given.cifar100, with_near_duplicates, given.out)}
    yield "pool of 2,000", usual | {"pool_size": 2000, "budget": 50}
    yield "budget 10", usual | {"budget": 10}
    yield "budget 1,500", usual | {"budget": 1500}
    if given.images:
        yield "ResNet-18", usual | {"data": given.images, "encoder": "resnet18.a1_in1k"}
    if given.photos:
        yield "photos", {"data": given.photos, "known": 4, "budget": 20}


def mean_accuracies(rounds, strategy):
    """For each seed, the mean over the rounds after the initial labels."""
    own = [each for each in rounds if f"{each['strategy']}+{each['learner']}".removesuffix("+plain") == strategy]
    seeds = sorted({each["seed"] for each in own})
    return np.array([np.mean([r["accuracy"] for r in own if r["seed"] == seed and r["round"]]) for seed in seeds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cifar10", "cifar100", "images", "photos", "out"):
        parser.add_argument(f"--{name}", type=Path, required=name not in ("images", "photos"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="*", help="the conditions to run")
    parser.add_argument("--tuning", action="store_true", help="other seeds, measured on validation images")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    common = COMMON | {"seeds": given.seeds} | ({"seed": 100, "eval": "validation"} if given.tuning else {})
    heading("Condition", "random", "scout - random", "selftrain - plain")
    for name, options in conditions(given):
        if not given.only or name in given.only:
            rounds = osal.compare(strategies=list(STRATEGIES), out=given.out / name, **common | options).rounds
            random, scout, selftrain = (mean_accuracies(rounds, strategy) for strategy in STRATEGIES)
            row(name, percent(random.mean()), interval(estimate(scout - random)), interval(estimate(selftrain - scout)))


if __name__ == "__main__":
    main()
