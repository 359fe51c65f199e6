"""A comparison on disk: a file for each finished cell, and a list of those that are in its report."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from osal.errors import OsalError
from osal.simulation.report.record import Record
from osal.utils.files import locked, replacing, require_empty, write_text

MANIFEST = "comparison.json"
FORMAT = 1


@dataclass(frozen=True)
class Archive:
    """The manifest lists the `cells` in the report, and `others` of strategies that are kept but do not pair."""

    folder: Path

    @property
    def exists(self) -> bool:
        """Whether the folder holds a comparison."""
        return (self.folder / MANIFEST).is_file()

    def require_usable(self) -> None:
        """Refuse a folder that is neither empty nor a sound comparison."""
        if self.exists:
            self._manifest()
        else:
            require_empty(self.folder)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Create the comparison if need be, and keep other processes out of it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder):
            if not self.exists:
                self.write_manifest([], [])
            (self.folder / "cells").mkdir(exist_ok=True)
            yield

    def write_manifest(self, cells: Iterable[str], others: Iterable[str]) -> None:
        """Replace both lists of keys."""
        manifest = {"format": FORMAT, "cells": [*cells], "others": [*others]}
        write_text(self.folder / MANIFEST, json.dumps(manifest, indent=1))

    def has(self, key: str) -> bool:
        """Whether this cell is finished."""
        return self._path(key).is_file()

    def add(self, key: str, record: Record) -> None:
        """Store a finished cell."""
        write_text(self._path(key), record.model_dump_json())

    def load(self, keys: Iterable[str]) -> dict[str, Record]:
        """Those of these cells that are finished."""
        return {key: Record.load(self._path(key)) for key in keys if self.has(key)}

    def reported(self) -> dict[str, Record]:
        """The finished cells that are in the report, by key."""
        return self.load(self._manifest()["cells"])

    def others(self) -> dict[str, Record]:
        """The finished cells that are kept out of the report, by key."""
        return self.load(self._manifest()["others"])

    def checkpoint(self, lineage: str, rounds: int) -> bytes | None:
        """The furthest sound checkpoint of a lineage that has at most so many rounds."""
        for count in range(rounds, -1, -1):
            path = self._checkpoint_path(lineage, count)
            with suppress(OSError, zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as archive:
                if archive.testzip() is None:
                    return path.read_bytes()
        return None

    def add_checkpoint(self, lineage: str, rounds: int, content: bytes) -> None:
        """Store a checkpoint in place of the lineage's earlier ones."""
        with replacing(self._checkpoint_path(lineage, rounds)) as scratch:
            scratch.write_bytes(content)
        for count in range(rounds):
            self._checkpoint_path(lineage, count).unlink(missing_ok=True)

    def _manifest(self) -> dict[str, list[str]]:
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT:
                raise OsalError(f"{self.folder} has format {manifest['format']}; this version of osal reads {FORMAT}")
            return {"cells": [*manifest["cells"]], "others": [*manifest.get("others", ())]}
        except (ValueError, KeyError, TypeError):
            raise OsalError(f"{self.folder / MANIFEST} is damaged") from None

    def _path(self, key: str) -> Path:
        return self.folder / "cells" / f"{key}.json"

    def _checkpoint_path(self, lineage: str, rounds: int) -> Path:
        return self.folder / "cells" / f"{lineage}-{rounds}.zip"
