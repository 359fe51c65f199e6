"""A project's folder: its settings, where its images lie, and the two databases."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from osal.config import Settings
from osal.errors import OsalError
from osal.project.answers import AnswerLog
from osal.project.catalogue import Catalogue
from osal.project.keys import Keys
from osal.storage.database import is_writable
from osal.storage.project_store import ProjectStore

if TYPE_CHECKING:
    from osal.core.recipe import Recipe


class Ready(NamedTuple):
    """A file that is there and embedded."""

    key: bytes
    digest: bytes


class ProjectFolder:
    """Opening one, and reading or writing its answers, does not import torch."""

    def __init__(self, folder: str | Path, device: Any = "auto", **objects: Any) -> None:
        """`objects` are a user's own encoder, learner or detector, in place of the stored names."""
        self._overrides = {"device": device, **objects}
        self.folder = Path(folder)
        self.settings = Settings.parse(self._facts()["settings"])
        self.catalogue = Catalogue(self.folder)
        self.keys = Keys(self.folder)

    @contextmanager
    def store(self) -> Iterator[ProjectStore]:
        """The project's database, open for the length of a `with` block."""
        with ProjectStore.read(self.folder) as store:
            yield store

    @contextmanager
    def writing(self) -> Iterator[AnswerLog]:
        """The log inside a transaction: all that is written to it is kept, or nothing."""
        with self.store() as store, store.transaction():
            yield AnswerLog(store)
            self._keep_embeddings(store)

    def log(self) -> AnswerLog:
        """The answers as they stand, for reading."""
        with self.store() as store:
            return AnswerLog(store)

    def ready(self) -> dict[str, Ready]:
        """By id, in order."""
        files = self.catalogue.embedded()
        aliases = self.keys.aliases()
        return {name: Ready(aliases.get(digest, digest), digest) for name, digest in files}

    def keep_embeddings(self) -> None:
        """Copy those of answered images into the store, as their files may go, and the catalogue may be deleted."""
        if is_writable(self.folder):
            with self.store() as store:
                self._keep_embeddings(store)

    @property
    def source(self) -> str | None:
        """Where the images are: beside the project as before, if both were moved, or else where they were."""
        place = self._facts()["source"]
        if not Path(place["absolute"]).is_absolute():  # a data set that goes by name
            return str(place["absolute"])
        paths = (self.folder.resolve() / place["relative"], Path(place["absolute"]))
        return next((os.path.normpath(path) for path in paths if path.exists()), None)

    def require_source(self) -> str:
        """Where the images are. It is an error if they are out of reach."""
        source = self.source
        if not source:
            remedy = f"`osal edit {self.folder} --data PATH` says where they are now"
            raise OsalError(f"the images are no longer at {self._facts()['source']['absolute']}; {remedy}")
        return source

    @cached_property
    def recipe(self) -> "Recipe":
        """The encoder, the learner and the detector that the project's settings name."""
        from osal.core.recipe import Recipe

        facts = self._facts()
        return Recipe.stored(facts["settings"], facts["encoder_weights"], self._overrides)

    def _keep_embeddings(self, store: ProjectStore) -> None:
        lacking = store.lacking_embeddings()
        if not lacking:
            return
        key_of = {key: key for key in lacking}
        key_of |= {digest: key for digest, key in store.aliases().items() if key in lacking}
        vectors = self.catalogue.embeddings.get(list(key_of))
        if vectors:
            store.embeddings.put({key_of[digest]: vector for digest, vector in vectors.items()})

    def _facts(self) -> dict[str, Any]:
        """Read anew, as another process may have moved the source."""
        with self.store() as store:
            return store.require("project").facts()


def whereabouts(source: str, folder: Path) -> dict[str, Any]:
    """A source's absolute path and its path from the project's folder, so that either may move."""
    from osal.data import readers

    absolute = readers.locate(source)
    real = Path(absolute).resolve()
    home = folder.resolve()
    return {"absolute": absolute, "relative": os.path.relpath(real, home) if real.drive == home.drive else absolute}
