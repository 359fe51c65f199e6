"""One run of a comparison: what it is keyed on, and playing it in any process."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from osal import registry
from osal.config import Choice, Settings
from osal.data.split import make_split
from osal.errors import OsalError, describe
from osal.simulation.compare.sources import Methods, osal_code_digest, users_code_digest
from osal.simulation.evaluation import measure
from osal.simulation.limits import LIMITS
from osal.simulation.oracle import Simulation
from osal.simulation.plan import Plan, using_threads
from osal.simulation.report.record import Record, label_of
from osal.storage.store import DATABASE, Store

# These count by their content, so that moving the data makes nothing stale.
LOCATIONS = {"data", "unlabeled", "benchmark"}
CHECKPOINT_FILES = (DATABASE, "model.safetensors")


@dataclass(frozen=True)
class Cell:
    """Cells that differ only in their number of rounds share a `lineage`, and one can go on from the other."""

    settings: Settings
    key: str
    lineage: str
    users_code: str

    @classmethod
    def of(cls, settings: Settings, content: dict[str, Any]) -> "Cell":
        """The cell for these settings, keyed by them, by the code that they run and by the data's `content`."""
        methods = methods_of(settings)
        users_code = users_code_digest(methods)
        code = osal_code_digest(methods | {"encoder": _encoder_of(settings)})
        values = settings.model_dump(exclude=LOCATIONS) | {"rounds": settings.rounds > 0}
        lineage = _digest(values, content, code, users_code)
        return cls(settings, _digest(lineage, settings.rounds, measures_threshold(settings)), lineage, users_code)

    def __str__(self) -> str:
        share = self.settings.unknown_share
        condition = f"budget {self.settings.budget}" + ("" if share is None else f", {1 - share:.0%} known")
        return f"{label_of(self.settings)}, seed {self.settings.seed}, {condition}"


@dataclass(frozen=True)
class Played:
    """`checkpoint` is the cell's store as a zip file, from which more rounds can be played."""

    record: Record
    checkpoint: bytes


def playable(settings: Settings) -> Settings:
    """A limit's rounds need a strategy, which they never ask."""
    is_limit = settings.strategy.name in LIMITS
    return settings.model_copy(update={"strategy": Choice(name="random")}) if is_limit else settings


def methods_of(settings: Settings) -> Methods:
    """The choice of each kind of method that a cell with these settings runs."""
    return {kind: getattr(playable(settings), kind) for kind in registry.USERS_KINDS}


def measures_threshold(settings: Settings) -> bool:
    """Setting one takes five more trainings, so a cell does it only if a rule was asked for."""
    return bool({"threshold", "precision"} & settings.model_fields_set)


def content_of(plan: Plan) -> dict[str, Any]:
    """What identifies the plan's data, with a fingerprint of each set of its benchmark."""
    sets = plan.benchmark.sets if plan.benchmark else {}
    return plan.identity() | {"benchmark": {name: samples.fingerprint() for name, samples in sets.items()}}


def play(cell: Cell, checkpoint: bytes | None) -> Played | str:
    """Play the rounds that the checkpoint lacks. If that fails, the result is a line on why."""
    try:
        with using_threads(cell.settings.threads), TemporaryDirectory() as folder:
            return _play(cell, checkpoint, Path(folder))
    except (Exception, SystemExit) as error:
        return describe(error)


def _play(cell: Cell, checkpoint: bytes | None, folder: Path) -> Played:
    settings = cell.settings
    plan = Plan(playable(settings), make_split(settings))
    if Cell.of(settings, content_of(plan)) != cell:
        raise OsalError("this worker's data or code is not what the comparison started with")
    if checkpoint:
        zipfile.ZipFile(io.BytesIO(checkpoint)).extractall(folder, CHECKPOINT_FILES)
    with Store.open(folder) if checkpoint else Store.create(folder, plan.facts()) as store:
        fit = LIMITS.get(settings.strategy.name, Simulation)(plan, store).play(lambda row: None)
        predictor = fit.predictor if measures_threshold(settings) else fit.uncalibrated
        benchmark = measure(predictor, plan.benchmark) if plan.benchmark else []
        store.note(test=measure(predictor, plan.test), benchmark=benchmark)
        rows = [row | {"strategy": settings.strategy_label} for row in store.metrics()]
        record = Record.of(store, plan.split.pool, settings=settings, rounds=rows, users_code=cell.users_code)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in CHECKPOINT_FILES:
            archive.write(folder / name, name)
    return Played(record, packed.getvalue())


def _encoder_of(settings: Settings) -> Choice:
    choice = Choice.parse(settings.encoder, "encoder")
    return choice if choice.name in registry.METHODS["encoder"] else Choice(name="timm")


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]
