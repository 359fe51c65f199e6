"""The time and memory of a round, up to a million images.

python benchmarks/rounds.py strategies|approximation CIFAR100.npz [NAME,NAME]
python benchmarks/rounds.py million|growth SCRATCH_FOLDER
"""

import csv
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tables import heading, percent, row
from timing import command, made_up_pool, rounds_of

from osal import registry
from osal.utils import neighbors

PROTOCOL = {"known": 20, "initial": 5, "budget": 500, "seed": 7}


def strategies(data, names=None):
    rounds_of(data=data, strategy="lfosa", pool_size=2000, rounds=1)
    heading("Strategy", "Seconds in round 1", "2", "3", "Accuracy")
    for name in names.split(",") if names else registry.METHODS["strategy"]:
        rows = rounds_of(data=data, strategy=name, rounds=3, **PROTOCOL)[1:]
        row(name, *(f"{each['seconds']:.2f}" for each in rows), percent(rows[-1]["accuracy"]))


def approximation(data):
    """A cell searches 4,000 points: 8% of 50,000, and 0.4% of a million, which 200 of 50,000 is too."""
    heading("Points that a cell searches", "Mean accuracy of scout, rounds 1 to 5, by seed", "Mean")
    protocol = {"known": 20, "initial": 2, "budget": 100, "rounds": 5}
    for points in (50_000, 4000, 200):
        neighbors.EXACT_POINTS = points
        runs = [rounds_of(data=data, seed=seed, **protocol)[1:] for seed in range(20, 25)]
        means = [np.mean([each["accuracy"] for each in rows]) for rows in runs]
        row(points, percent(*means), f"{100 * np.mean(means):.2f}")


def in_a_process(folder, strategy, images=50_000, classes=100, budget=500):
    """The seconds of the whole command, of its first round and of its second, and its peak gigabytes."""
    data = made_up_pool(folder, images, classes)
    with TemporaryDirectory() as out:
        flags = "--strategy", strategy, "--known", classes // 5, "--budget", budget, "--rounds", 2
        whole, peak = command("run", "--data", data, *flags, "--out", out)
        with Path(out, "rounds.csv").open() as file:
            _, first, second = (float(each["seconds"]) for each in csv.DictReader(file))
    return [f"{value:.1f}" for value in (whole, first, second, peak)]


def million(folder):
    heading("Strategy", "Command, s", "Round 1", "Round 2", "GB")
    for strategy in ("scout", "pal"):
        row(strategy, *in_a_process(folder, strategy, 1_000_000))


def growth(folder):
    heading("Strategy", "Change", "Command, s", "Round 1", "Round 2", "GB")
    for strategy in ("scout", "pal"):
        for change in ({}, {"images": 500_000}, {"classes": 1000}, {"budget": 5000}):
            row(strategy, change or "none", *in_a_process(folder, strategy, **change))


if __name__ == "__main__":
    tables = {"strategies": strategies, "approximation": approximation, "million": million, "growth": growth}
    tables[sys.argv[1]](*sys.argv[2:])
