"""An `ActiveLearner` with held-back labels as its oracle, and the measurements: the only code that sees the truth."""

from collections.abc import Callable

import numpy as np

from osal.conventions import UNKNOWN, UNLABELLED, Array, label_names, label_numbers
from osal.core.batches import Selection
from osal.core.fitting import Fit, Trained
from osal.core.learner import ActiveLearner
from osal.core.pool import Pool
from osal.evaluation.metrics import open_map, scood_metrics
from osal.evaluation.scoring import Row
from osal.simulation.plan import Plan
from osal.storage.store import Answer, Proposal, Store
from osal.utils.tables import write_csv

COLUMNS = (
    *("strategy", "learner", "detector", "budget", "known_share", "seed", "round", "queried"),
    *("accuracy", "precision", "recall", "auroc", "fpr95", "seconds", "selector_auroc", "admitted", "admitted_right"),
    "open_map",
)


class Simulation:
    """A run's rounds. Only the store is kept between steps, so any step can be the first after a restart."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan = plan
        self.store = store
        self.truth = plan.split.pool.labels
        self.pool = Pool.of(plan.split.pool, plan.recipe)
        self.test_inputs = plan.recipe.preprocessor.inputs(plan.split.test).to(plan.recipe.device)
        self._position_of = {name: position for position, name in enumerate(plan.split.pool.ids)}

    def play(self, report: Callable[[Row], None]) -> Fit:
        """Do the rounds that the store lacks, and return the last one's model."""
        for row in self.store.metrics():
            report(row)
        if not self.store.answers():
            self._answer(0, self.plan.split.initial)
        while True:
            learner = self._learner()
            fit = learner.fit
            self._train(fit)
            if len(self.store.metrics()) == fit.round:
                self.store.measure(fit.round, self._measure(fit))
                report(self.store.metrics()[-1])
            self._export()
            if fit.round >= self.last_round or UNLABELLED not in fit.labels:
                return fit
            self._answer(fit.round + 1, self._next_batch(learner))

    @property
    def last_round(self) -> int:
        """The round after which no more labels are bought."""
        return self.plan.settings.rounds

    def select(self, learner: ActiveLearner) -> Selection:
        """The next batch, as the strategy picks it."""
        learner.query(self.plan.settings.budget)
        assert learner.selection
        return learner.selection

    def _learner(self) -> ActiveLearner:
        """The learner that has been taught the stored answers. The initial labels are round 0."""
        plan = self.plan
        answers = self.store.answers()
        label_of = label_numbers(plan.split.classes)
        labels = np.full(len(self.pool), UNLABELLED)
        labels[self._positions([each.id for each in answers])] = [label_of[each.answer] for each in answers]
        round = max((each.round for each in answers), default=0)
        proposal = self.store.proposal(round)
        last = Selection(self._positions(proposal.ids), proposal.state) if proposal else Selection()
        fit = Fit(plan.recipe, self.pool, plan.split.classes, labels, round, querying=plan.settings.rounds > 0)
        return ActiveLearner.resumed(fit, plan.selector, last)

    def _train(self, fit: Fit) -> None:
        """Train the round's network and store it, or take the stored one if it is up to date."""
        weights, notes = self.store.load("model")
        if notes.get("round") == fit.round:
            network = fit.recipe.restore(self.pool.inputs.shape[1], len(fit.classes), weights)
            fit.trained = Trained(network, notes["seconds"], dict(notes["pseudo_labels"]))
            return
        del weights  # Windows cannot replace a file that is still mapped
        trained = fit.trained
        pseudo_labels = list(trained.pseudo_labels.items())
        notes = {"round": fit.round, "seconds": trained.seconds, "pseudo_labels": pseudo_labels}
        self.store.save("model", trained.network.state_dict(), **notes)

    def _next_batch(self, learner: ActiveLearner) -> Array:
        """The stored one, if it is still unanswered."""
        upcoming = learner.fit.round + 1
        stored = self.store.proposal(upcoming)
        if stored:
            return self._positions(stored.ids)
        selection = self.select(learner)
        notes: Row = {"seconds": selection.seconds}
        if selection.detector:
            labels = self.plan.split.test.labels
            scores = selection.detector(self.test_inputs).cpu().numpy()
            notes["selector_auroc"] = scood_metrics(scores, labels, labels)["auroc"]
        ids = self.plan.split.pool.ids[selection.positions].tolist()
        self.store.propose(upcoming, Proposal(ids, selection.state, notes))
        return selection.positions

    def _answer(self, round: int, positions: Array) -> None:
        pool = self.plan.split.pool
        names = label_names(self.plan.split.classes)
        self.store.record(
            Answer(round, pool.ids[each], pool.digests[each], names[max(self.truth[each], UNKNOWN)])
            for each in positions
        )

    def _positions(self, ids: list[str]) -> Array:
        return np.array([self._position_of[name] for name in ids], np.int64)

    def _measure(self, fit: Fit) -> Row:
        settings = self.plan.settings
        test = self.plan.split.test
        predictor = fit.uncalibrated
        scores, logits = predictor.outputs(predictor.activations(test, self.test_inputs))
        predictions = logits.argmax(1)
        tested = scood_metrics(scores, test.labels, predictions)
        proposal = self.store.proposal(fit.round)
        notes = proposal.notes if proposal else {}
        admitted = fit.trained.pseudo_labels
        is_known = self.truth >= 0
        admitted_right = None
        if admitted and UNLABELLED not in self.truth:
            admitted_right = int((self.truth[list(admitted)] == list(admitted.values())).sum())
        return {
            "strategy": settings.strategy_label,
            "learner": str(settings.learner),
            "detector": str(settings.detector),
            "budget": settings.budget,
            "known_share": float(is_known.mean()),
            "seed": settings.seed,
            "round": fit.round,
            "queried": sum(answer.round > 0 for answer in self.store.answers()),
            "accuracy": tested["accuracy"],
            "precision": float(is_known[self._positions(proposal.ids)].mean()) if proposal else None,
            "recall": float((fit.labels >= 0).sum() / is_known.sum()),
            "auroc": tested["auroc"],
            "fpr95": tested["fpr95"],
            "seconds": fit.trained.seconds + notes.get("seconds", 0),
            "selector_auroc": notes.get("selector_auroc"),
            "admitted": len(admitted),
            "admitted_right": admitted_right,
            "open_map": open_map(scores, test.labels, predictions),
        }

    def _export(self) -> None:
        folder = self.store.folder
        answers = self.store.answers()
        write_csv(folder / "rounds.csv", COLUMNS, self.store.metrics())
        write_csv(folder / "initial.csv", ("id", "answer"), (vars(each) for each in answers if not each.round))
        write_csv(folder / "queries.csv", ("round", "id", "answer"), (vars(each) for each in answers if each.round))
