"""A project's folder: its settings, where its images lie, and the two databases."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from osal.config import Settings
from osal.data import readers
from osal.errors import OsalError
from osal.models.encoder import Preprocessor
from osal.project.answers import AnswerLog
from osal.project.catalogue import Catalogue
from osal.simulation.setup import Setup
from osal.storage.store import Store


class Project:
    def __init__(self, folder: str | Path, device: str = "auto") -> None:
        self.folder = Path(folder)
        self.settings = Settings.parse(self._facts()["settings"] | {"device": device})
        self.setup, self.catalogue = Setup.of(self.settings), Catalogue(self.folder)

    @contextmanager
    def writing(self) -> Iterator[AnswerLog]:
        """The log inside a transaction: all that is written to it is kept, or nothing."""
        with Store.read(self.folder) as store, store.transaction():
            yield AnswerLog(store)

    def log(self) -> AnswerLog:
        """The answers as they stand, for reading."""
        with Store.read(self.folder) as store:
            return AnswerLog(store)

    @property
    def source(self) -> str | None:
        """Where the images are: beside the project as before, if both were moved, or else where they were."""
        place = self._facts()["source"]
        if not Path(place["absolute"]).is_absolute():  # a data set that goes by name
            return str(place["absolute"])
        paths = (self.folder.resolve() / place["relative"], Path(place["absolute"]))
        return next((os.path.normpath(path) for path in paths if path.exists()), None)

    def require_source(self) -> str:
        if not (source := self.source):
            remedy = f"`osal edit {self.folder} --data PATH` says where they are now"
            raise OsalError(f"the images are no longer at {self._facts()['source']['absolute']}; {remedy}")
        return source

    @cached_property
    def preprocessor(self) -> Preprocessor:
        preprocessor = self.setup.open_preprocessor()
        if preprocessor.weights_digest != self._facts()["encoder_weights"]:
            raise OsalError(f"the weights of {self.settings.encoder} are not those that {self.folder} began with")
        return preprocessor

    def _facts(self) -> dict[str, Any]:
        """Read anew, as another process may have moved the source."""
        with Store.read(self.folder) as store:
            return store.require("project").facts()


def whereabouts(source: str, folder: Path) -> dict[str, Any]:
    absolute = readers.locate(source)
    real, home = Path(absolute).resolve(), folder.resolve()
    return {"absolute": absolute, "relative": os.path.relpath(real, home) if real.drive == home.drive else absolute}
