"""Detectors for the plain learner, on images held out of the training set. No test image is read.

python benchmarks/default_detector.py SOURCE...
"""

import sys
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
from tables import heading, percent, row

import osal

DETECTORS = "msp,maxlogit,energy,knn,mahalanobis,mahalanobis-relative,vim"
LABELS = (5, 50)

aurocs = defaultdict(lambda: defaultdict(list))
for source in sys.argv[1:]:
    for labels in LABELS:
        for seed in range(100, 102):
            with TemporaryDirectory() as folder:
                options = {"data": source, "initial": labels, "pool_size": 10_000, "seed": seed, "benchmark": "none"}
                osal.train(out=folder, learner="plain", eval="validation", **options)
                for each in osal.evaluate(folder, detectors=DETECTORS).metrics:
                    aurocs[each["detector"]][f"{source}, {labels} a class"].append(each["auroc"])

heading("AUROC", *aurocs["msp"], "Mean")
for detector, columns in aurocs.items():
    means = np.mean(list(columns.values()), axis=1)
    row(detector, *map(percent, means), percent(means.mean()))
