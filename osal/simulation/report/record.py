"""What a report needs of one finished run, be it a comparison's cell or a run's own folder."""

import base64
import io
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import ImageOps
from pydantic import BaseModel, ValidationError

from osal.config import Settings
from osal.data.images import open_image
from osal.data.samples import Samples
from osal.data.split import make_split
from osal.errors import OsalError
from osal.evaluation.scoring import Row
from osal.storage.store import Store

GALLERY_IMAGES = 18
GALLERY_SIZE = 64


class Record(BaseModel):
    """One finished run. `answers` has a mapping from id to answer for each round, the initial labels first."""

    format: Literal[1] = 1
    settings: Settings
    data: str
    encoder_weights: list[str]
    versions: dict[str, str]
    hardware: str
    adapted: bool
    overlap: int = 0  # test images that are also in the pool
    users_code: str = ""  # a hash of the code of users' own methods
    classes: list[str] = []  # the known ones; a cell of an earlier release has none
    rounds: list[Row]
    answers: list[dict[str, str]]
    test: list[Row]
    benchmark: list[Row]
    pictures: dict[str, str]  # some of the last batch, by id, as data URIs

    @classmethod
    def of(cls, store: Store, pool: Samples | None, **changes: Any) -> "Record":
        """The record of an open store. The pool, if given, supplies its pictures."""
        rounds = store.metrics()
        answers: list[dict[str, str]] = [{} for _ in rounds]
        for each in store.answers():
            answers[each.round][each.id] = each.answer
        pictures = _pictures(pool, list(answers[-1])) if pool and not pool.embedded else {}
        return cls(**store.facts() | {"rounds": rounds, "answers": answers, "pictures": pictures} | changes)

    @classmethod
    def of_run(cls, folder: Path) -> "Record":
        """The record of a run's folder."""
        with Store.read(folder) as store:
            facts = store.require("run").facts()
            pool = None
            if not facts.get("test"):
                raise OsalError(f"the run in {folder} is not finished; `osal resume` finishes it")
            if facts["settings"]["encoder"] != "embeddings":
                with suppress(OsalError):  # without its data, a run lacks only its gallery
                    split = make_split(Settings.parse(facts["settings"]))
                    pool = split.pool if split.fingerprint() == facts["data"] else None
            return cls.of(store, pool)

    @classmethod
    def load(cls, path: Path) -> "Record":
        """The record in a comparison's cell."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise OsalError(f"{path} is damaged or of a later format; delete it to have it run again") from None

    @property
    def encoder(self) -> str:
        """A pretrained encoder goes by its weights, wherever they lie."""
        return self.encoder_weights[0] or str(self.settings.encoder)

    @property
    def label(self) -> str:
        """The strategy with its learner."""
        return label_of(self.settings)


def label_of(settings: Settings) -> str:
    """The strategy and its learner as in `--strategies`, where no learner stands for `plain`."""
    return f"{settings.strategy_label}+{settings.learner}".removesuffix("+plain")


def _pictures(pool: Samples, ids: list[str]) -> dict[str, str]:
    # Evenly spaced, as a batch may be in order of score.
    chosen = pool[np.isin(pool.ids, ids[:: max(1, len(ids) // GALLERY_IMAGES)][:GALLERY_IMAGES])]
    pictures = {}
    for name, item in zip(chosen.ids, chosen.items, strict=True):
        image = open_image(item)
        side = min(GALLERY_SIZE, *image.size)
        encoded = io.BytesIO()
        ImageOps.fit(image, (side, side)).save(encoded, "JPEG", quality=90)
        pictures[name] = "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
    return pictures
