"""A comparison on disk: a file for each finished cell, and a list of those that the last command asked for."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from osal.errors import OsalError
from osal.simulation.report.record import Record
from osal.utils.files import locked, require_empty, write_text

MANIFEST = "comparison.json"
FORMAT = 1


@dataclass(frozen=True)
class Archive:
    folder: Path

    @property
    def exists(self) -> bool:
        return (self.folder / MANIFEST).is_file()

    def require_usable(self) -> None:
        if self.exists:
            self.keys()
        else:
            require_empty(self.folder)

    @contextmanager
    def writing(self, keys: list[str]) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            write_text(self.folder / MANIFEST, json.dumps({"format": FORMAT, "cells": keys}, indent=1))
            (self.folder / "cells").mkdir(exist_ok=True)
            yield

    def keys(self) -> list[str]:
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT:
                raise OsalError(f"{self.folder} has format {manifest['format']}; this version of osal reads {FORMAT}")
            return list(manifest["cells"])
        except (ValueError, KeyError, TypeError):
            raise OsalError(f"{self.folder / MANIFEST} is damaged") from None

    def has(self, key: str) -> bool:
        return self._path(key).is_file()

    def add(self, key: str, record: Record) -> None:
        write_text(self._path(key), record.model_dump_json())

    def records(self) -> list[Record]:
        return [Record.load(self._path(key)) for key in self.keys() if self.has(key)]

    def _path(self, key: str) -> Path:
        return self.folder / "cells" / f"{key}.json"
