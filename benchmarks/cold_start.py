"""How many labels it takes, from none, to meet every known class.

python benchmarks/cold_start.py CIFAR10.npz CIFAR100.npz OUT [FIRST_SEED]
"""

import sys
from pathlib import Path

import numpy as np
from tables import heading, percent, row

import osal
from osal.simulation.report.archive import Archive

STRATEGIES = ["random", "typiclust", "scout"]

if __name__ == "__main__":
    cifar10, cifar100, out, *first_seed = sys.argv[1:]
    conditions = {
        "4 of 10 classes": {"data": cifar10, "known": 4, "budget": 5, "rounds": 10},
        "the same, 2% of the pool": {"data": cifar10, "known": 4, "unknown_share": 0.98, "budget": 50, "rounds": 15},
        "20 of 100 classes": {"data": cifar100, "known": 20, "budget": 50, "rounds": 15},
    }
    common = {"initial": 0, "pool_size": 10_000, "seeds": 10, "limits": False, "strategies": STRATEGIES}
    common |= {"seed": first_seed[0], "eval": "validation", "seeds": 4} if first_seed else {}
    heading("Known", "Strategy", "Median labels", "Worst seed", "Last accuracy")
    for name, options in conditions.items():
        records = Archive(osal.compare(out=Path(out, name), **common | options).folder).reported().values()
        for strategy in STRATEGIES:
            own, needed = [each for each in records if each.label == strategy], []
            for record in own:
                answers = [answer for batch in record.answers for answer in batch.values()]
                firsts = [answers.index(label) + 1 for label in set(answers) - {"unknown"}]
                needed.append(max(firsts) if len(firsts) == options["known"] else np.inf)
            accuracy = np.mean([record.rounds[-1]["accuracy"] for record in own])
            row(name, strategy, f"{np.median(needed):.0f}", max(needed), percent(accuracy))
