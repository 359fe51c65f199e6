"""The suite: how many times fewer labels osal's strategies need than the best published rival, with one learner.

python benchmarks/suite.py DATA OUT

DATA holds cifar100.npz, flowers102.npz, eurosat.npz and tiny-imagenet.npz, as embed.py writes them. OUT gets a
comparison for each condition, so a second call only adds what is missing.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats
from tables import heading, interval, percent, row

import osal
from osal.simulation.report.statistics import estimate, first_reaching

OURS = ["scout", "pal"]
PUBLISHED = ["e2oal", "eoal", "maxherding"]
BASELINES = ["openmargin", "random"]
COMMON = {"learner": "selftrain", "initial": 1, "rounds": 5, "limits": False}
CONDITIONS = {
    "few": {"data": "cifar100", "known": 6, "pool_size": 15_000, "budget": 48},
    "many": {"data": "cifar100", "known": 20, "pool_size": 15_000, "budget": 100},
    "long-tail": {"data": "cifar100-long-tail", "known": 10, "budget": 48},
    "flowers": {"data": "flowers102", "known": 20, "budget": 24},
    "eurosat": {"data": "eurosat", "known": 3, "budget": 24},
    "tiny-imagenet": {"data": "tiny-imagenet", "known": 20, "budget": 100},
}
NEVER_TUNED_ON = {"flowers", "tiny-imagenet"}
RESAMPLES = 2000


def long_tailed(source, path):
    """A copy whose classes have from 500 down to 15 training images. The test set stays balanced."""
    arrays = dict(np.load(source))
    labels = arrays["train_labels"]
    sizes = np.random.default_rng(0).permutation(np.geomspace(500, 15, labels.max() + 1).astype(int))
    rows = np.concatenate([np.flatnonzero(labels == label)[:size] for label, size in enumerate(sizes)])
    np.savez(path, **arrays | {"train_embeddings": arrays["train_embeddings"][rows], "train_labels": labels[rows]})
    return path


def measure(name, given):
    """The rounds of one condition."""
    options = COMMON | CONDITIONS[name]
    if name == "long-tail":
        options["data"] = long_tailed(given.data / "cifar100.npz", given.out / "cifar100-long-tail.npz")
    else:
        options["data"] = given.data / f"{options['data']}.npz"
    if given.tuning:
        options |= {"seed": 100, "eval": "validation"}
    report = osal.compare(
        strategies=given.strategies, seeds=given.seeds, jobs=given.jobs, out=given.out / name, **options
    )
    return report.tables["rounds"]


def curves(rounds, strategy, column="open_map"):
    """Seeds x rounds, for `name` or `name+learner`."""
    name, _, learner = strategy.partition("+")
    own = rounds[(rounds["strategy"] == name) & (rounds["learner"] == (learner or COMMON["learner"]))]
    return own.pivot(index="seed", columns="round", values=column).to_numpy()


def best_rival(rounds):
    present = [name for name in PUBLISHED if (rounds["strategy"] == name).any()]
    return max(present, key=lambda name: curves(rounds, name)[:, -1].mean())


def times_fewer(ours, rival):
    """The rival's labels over ours, to reach the lower of the two mean curves' last values."""
    target = min(ours.mean(0)[-1], rival.mean(0)[-1])
    spent = np.arange(ours.shape[1])  # every round buys as many
    return first_reaching(spent, rival.mean(0), target) / first_reaching(spent, ours.mean(0), target)


def resampled_times_fewer(rounds, strategy):
    """The figure, followed by its values over resampled seeds."""
    ours = curves(rounds, strategy)
    rival = curves(rounds, best_rival(rounds))
    draws = np.random.default_rng(0).integers(len(ours), size=(RESAMPLES, len(ours)))
    return np.array([times_fewer(ours, rival), *(times_fewer(ours[seeds], rival[seeds]) for seeds in draws)])


def with_interval(figures):
    low, high = np.percentile(figures[1:], [2.5, 97.5])
    return f"{figures[0]:.2f} ({low:.2f} to {high:.2f})"


def print_last_round(results, strategies, column):
    heading(f"Last `{column}`", *results)
    for strategy in strategies:
        lasts = [estimate(curves(rounds, strategy, column)[:, -1]) for rounds in results.values()]
        row(f"`{strategy}`", *(f"{percent(last.mean)} ± {percent(last.half_width)}" for last in lasts))


def print_against_rival(results, strategy):
    heading(f"`{strategy}`", "Best rival", "Gain in mean `open_map`", "Gain in last `open_map`", "Times fewer labels")
    ratios = []
    for name, rounds in results.items():
        rival = best_rival(rounds)
        gains = curves(rounds, strategy) - curves(rounds, rival)
        ratios.append(resampled_times_fewer(rounds, strategy))
        mean_gain = interval(estimate(gains[:, 1:].mean(1)))
        row(name, f"`{rival}`", mean_gain, interval(estimate(gains[:, -1])), with_interval(ratios[-1]))
    row("geometric mean", "", "", "", with_interval(stats.gmean(ratios)))


def print_variants(results, strategies):
    """Each `name:option` or `name+learner` less `name`, as the mean over the rounds with queries."""
    heading("Change in the mean", *results, "all")
    for variant in strategies:
        base = variant.replace("+", ":").partition(":")[0]
        if base == variant or base not in strategies:
            continue
        for column in ("open_map", "accuracy"):
            changes = [
                (curves(each, variant, column) - curves(each, base, column))[:, 1:].mean(1) for each in results.values()
            ]
            cells = [*changes, np.mean(changes, axis=0)]
            row(f"`{variant}`: {column}", *(interval(estimate(cell)) for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--strategies", nargs="+", default=OURS + PUBLISHED + BASELINES)
    parser.add_argument("--only", nargs="+", choices=CONDITIONS, default=list(CONDITIONS), help="the conditions to run")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--tuning", action="store_true", help="other seeds, measured on validation images")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    names = [name for name in given.only if not (given.tuning and name in NEVER_TUNED_ON)]
    results = {name: measure(name, given) for name in names}
    print_last_round(results, given.strategies, "open_map")
    print_last_round(results, given.strategies, "accuracy")
    if set(PUBLISHED) & set(given.strategies):
        for strategy in OURS:
            if strategy in given.strategies:
                print_against_rival(results, strategy)
    print_variants(results, given.strategies)


if __name__ == "__main__":
    main()
