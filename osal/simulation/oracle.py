"""The loop with held-back labels as its oracle, and the measurements: the only code that sees the pool's truth."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from osal.conventions import UNKNOWN, UNLABELLED, Array, generator, label_names
from osal.evaluation.benchmarks import Classes
from osal.evaluation.calibration import Calibration
from osal.evaluation.metrics import scood_metrics
from osal.evaluation.scoring import Row
from osal.loop import Loop, Pool, Trained
from osal.models.activations import Activations
from osal.models.model import Model
from osal.simulation import holdout
from osal.simulation.classifier import Classifier
from osal.simulation.memory import Memory, watching_memory
from osal.simulation.plan import Plan
from osal.storage.store import Store
from osal.utils.tables import write_csv

COLUMNS = (
    *("strategy", "learner", "detector", "budget", "known_share", "seed", "round", "queried"),
    *("accuracy", "precision", "recall", "auroc", "fpr95", "seconds", "selector_auroc", "admitted", "admitted_right"),
)


class Rounds:
    def __init__(self, plan: Plan, store: Store) -> None:
        setup, split, settings, strategy = plan.setup, plan.split, plan.settings, plan.strategy
        self.setup, self.split, self.settings, self.preprocessor, self.store = (
            setup,
            split,
            settings,
            plan.preprocessor,
            store,
        )
        pool_inputs = (preprocessor.inputs(split.pool).to(setup.device) for preprocessor in plan.preprocessors)
        pool = Pool(split.pool.ids, split.pool.digests, *pool_inputs)
        self.test_inputs = plan.preprocessor.inputs(split.test).to(setup.device)
        blueprint, querying = setup.blueprint(pool.inputs.shape[1]), settings.rounds > 0
        self.loop = Loop(
            store, pool, split.classes, strategy, setup.learner, blueprint, settings.training, settings.seed, querying
        )
        if not store.answers():
            self.loop.record(0, self._oracle(split.pool.ids[split.initial].tolist()))
        self.held_out = holdout.held_out(self.loop.task(), settings.holdout, generator(settings.seed, "holdout"))

    def play(self, report: Callable[[Row], None]) -> Model:
        """Do the rounds that the store lacks, and return the last model."""
        for row in self.store.metrics():
            report(row)
        with watching_memory() as memory:
            return self._play(report, memory)

    def _play(self, report: Callable[[Row], None], memory: Memory) -> Model:
        loop = self.loop
        while True:
            number, task = loop.round, loop.task("train").without(self.held_out)
            trained = loop.train(task)
            if len(self.store.metrics()) == number:
                self.store.measure(number, self._measure(number, trained, task.known))
                report(self.store.metrics()[-1])
            self._export()
            self.store.note(memory=max(self.store.facts().get("memory", 0), memory.peak))
            if number >= self.last_round or not len(task.unlabelled):
                return trained.model
            loop.record(number + 1, self._oracle(self.next_batch(trained.model)))

    @property
    def last_round(self) -> int:
        return self.settings.rounds

    def next_batch(self, model: Model) -> list[str]:
        return self.loop.propose(model, self.settings.budget, self._assess)

    def calibrate(self, model: Model) -> Calibration:
        """The last model's threshold and temperature."""
        task = self.loop.task("calibrate")
        twins = holdout.cross_validation(self.loop.learner, task, task.known)
        trials = iter([(model, self.held_out)]) if len(self.held_out) else twins
        return holdout.calibrate(trials, task.known, self._see, self.setup.detector)

    def conclude(self, model: Model, calibration: Calibration) -> Classifier:
        """Store the last model ready for use."""
        task = self.loop.task()
        rows, classes = np.setdiff1d(task.known, self.held_out), Classes(self.split.classes, self.split.data_classes)
        classifier = Classifier(
            self.setup, classes, self._see(model, rows), calibration, task.inputs.shape[1], lambda: self.split
        )
        classifier.save(self.store, rows.tolist())
        return classifier

    def _see(self, model: Model, rows: Array) -> Activations:
        features = model.outputs(self.loop.pool.inputs[rows]).features
        return Activations(model, self.preprocessor, features, lambda: self.split.pool[rows], self.loop.labels()[rows])

    def _oracle(self, ids: list[str]) -> dict[str, str]:
        names = label_names(self.split.classes)
        return {name: names[max(label, UNKNOWN)] for name, label in zip(ids, self._truth(ids), strict=True)}

    def _truth(self, ids: list[str]) -> Array:
        return self.split.pool.labels[[self.loop.pool.positions[name] for name in ids]]

    def _assess(self, detector: Callable[[Tensor], Tensor]) -> Row:
        labels = self.split.test.labels
        return {"selector_auroc": scood_metrics(detector(self.test_inputs).cpu().numpy(), labels, labels)["auroc"]}

    def _measure(self, number: int, trained: Trained, known: Array) -> Row:
        settings, model, truth, test = self.settings, trained.model, self.split.pool.labels, self.split.test
        seen = Activations(model, self.preprocessor, model.outputs(self.test_inputs).features, lambda: test)
        # Before the first known label the model is its random start, and a detector has nothing to be fitted on.
        scores = self.setup.detector.fit(self._see(model, known))(seen) if len(known) else np.zeros(len(test))
        tested, proposal = scood_metrics(scores, test.labels, seen.predictions), self.store.proposal(number)
        notes, admitted = proposal.notes if proposal else {}, trained.pseudo_labels
        is_checkable = admitted and UNLABELLED not in truth
        return {
            **{kind: str(getattr(settings, kind)) for kind in ("strategy", "learner", "detector")},
            "budget": settings.budget,
            "known_share": float((truth >= 0).mean()),
            "seed": settings.seed,
            "round": number,
            "queried": sum(answer.round > 0 for answer in self.store.answers()),
            "accuracy": tested["accuracy"],
            "precision": float((self._truth(proposal.ids) >= 0).mean()) if proposal else None,
            "recall": float((self.loop.labels() >= 0).sum() / (truth >= 0).sum()),
            "auroc": tested["auroc"],
            "fpr95": tested["fpr95"],
            "seconds": trained.seconds + notes.get("seconds", 0),
            "selector_auroc": notes.get("selector_auroc"),
            "admitted": len(admitted),
            "admitted_right": int((truth[list(admitted)] == list(admitted.values())).sum()) if is_checkable else None,
        }

    def _export(self) -> None:
        folder, answers = self.store.folder, self.store.answers()
        write_csv(folder / "rounds.csv", COLUMNS, self.store.metrics())
        write_csv(folder / "initial.csv", ("id", "answer"), (vars(each) for each in answers if not each.round))
        write_csv(folder / "queries.csv", ("round", "id", "answer"), (vars(each) for each in answers if each.round))
