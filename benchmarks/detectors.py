"""Ten detectors through `osal evaluate`, against pytorch-ood run once for each, on the same network.

python benchmarks/detectors.py CIFAR10_FOLDER
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_ood import detector as peers
from pytorch_ood.metrics import OODMetrics
from tables import heading, percent, row
from timing import command, timed
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import osal
from osal.simulation.finished import load_run


def counterparts(model):
    head, body = model.classifier, nn.Sequential(model.backbone, model.neck)
    maps, on_maps = nn.Sequential(body, nn.Unflatten(1, (-1, 1, 1))), nn.Sequential(nn.Flatten(), head)
    return {
        "msp": lambda: peers.MaxSoftmax(model),
        "maxlogit": lambda: peers.MaxLogit(model),
        "energy": lambda: peers.EnergyBased(model),
        "knn:k=45": lambda: peers.KNN(body, k=45),
        "mahalanobis": lambda: peers.Mahalanobis(body),
        "mahalanobis-relative": lambda: peers.RMD(body),
        "vim": lambda: peers.ViM(body, model.width // 2, head.weight, head.bias),
        "react": lambda: peers.ReAct(maps, on_maps),
        "ash-s": lambda: peers.ASH(maps, on_maps, "ash-s", 0.9),
        "dice": lambda: peers.DICE(body, head.weight, head.bias, 0.9),
    }


@torch.no_grad()
def theirs(make, train, test):
    detector, metrics = make(), OODMetrics()
    if detector.requires_fit:
        detector.fit(train)
    for pixels, labels in test:
        metrics.update(detector(pixels), labels)
    return metrics.compute()["AUROC"]


def main(data, folder):
    training = {"encoder": "resnet18-cifar:width=16", "training.epochs": 1, "training.min_steps": 60}
    run = osal.train(data=data, known=6, pool_size=5000, out=folder / "run", **training).folder
    finished = load_run(run, {})
    classifier = finished.predictor
    train, test = (  # decoded beforehand, which osal's time is not spared
        DataLoader(TensorDataset(classifier.inputs(each), torch.tensor(each.labels)), 256)
        for each in (classifier.training.images()[1], finished.split().test)
    )
    makers = counterparts(classifier.training.model)
    seconds, ours = timed(osal.evaluate, run, detectors=list(makers))
    whole, _ = command("evaluate", run, "--detectors", ",".join(makers))
    heading("Detector", "osal: AUROC", "pytorch-ood: AUROC", "Seconds")
    total = 0
    for metrics, (name, make) in zip(ours.metrics, makers.items(), strict=True):
        taken, auroc = timed(theirs, make, train, test)
        total += taken
        row(name, percent(metrics["auroc"]), percent(auroc), f"{taken:.1f}")
    print(f"osal {seconds:.1f} s, or {whole:.1f} s as a command; pytorch-ood {total:.1f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
