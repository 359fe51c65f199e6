"""A hash of the code that a run's result depends on."""

import ast
import hashlib
import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import osal
from osal import registry
from osal.config import Settings
from osal.models.encoder import find_encoder
from osal.simulation import limits

ROOT = Path(osal.__file__).parent.parent


def source_digest(settings: Settings) -> str:
    """Covers the methods' files, the loop's, and all of osal's that they import. Other methods can change freely."""
    methods = [registry.lookup(kind, getattr(settings, kind).name) for kind in ("learner", "detector")]
    methods.append(type(find_encoder(str(settings.encoder))))
    strategy = settings.strategy.name
    waiting = [Path(strategy if strategy.endswith(".py") else inspect.getfile(registry.lookup("strategy", strategy)))]
    waiting += [*(Path(inspect.getfile(method)) for method in methods), Path(limits.__file__)]
    sources: dict[Path, bytes] = {}
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path] = path.read_bytes()
            waiting += _imported_files(sources[path])
    return hashlib.sha256(b"\0".join(sorted(sources.values()))).hexdigest()


@cache
def _imported_files(source: bytes) -> list[Path]:
    paths = (ROOT.joinpath(*name.split(".")) for name in _imported_names(source) if name.startswith("osal."))
    return [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]


def _imported_names(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names if alias.name.islower()))
