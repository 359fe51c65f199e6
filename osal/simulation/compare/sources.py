"""Hashes of the code that a run's result depends on."""

import hashlib
import inspect
from functools import cache
from pathlib import Path

import osal
from osal import plugins, registry
from osal.config import Choice
from osal.simulation import limits

ROOT = Path(osal.__file__).parent.parent

Methods = dict[registry.Kind, Choice]


def users_code_digest(methods: Methods) -> str:
    """Covers the users' own methods and all that they import. It is empty if every method is built in."""
    files: list[Path] = []
    modules: list[str] = []
    for kind, choice in methods.items():
        if choice.file:
            files.append(choice.file)
        elif choice.key:
            modules += plugins.modules_of_kept(choice.key)
        elif choice.name not in registry.METHODS[kind]:
            modules.append(registry.lookup(kind, choice.name).__module__)
    return plugins.code_digest(files, modules) if files or modules else ""


def osal_code_digest(methods: Methods) -> str:
    """Covers the methods' files, the rounds', and all of osal's that they import. Other methods can change freely."""
    waiting = [Path(limits.__file__)]
    for kind, choice in methods.items():
        bases = registry.lookup(kind, choice.name).__mro__
        waiting += [Path(inspect.getfile(base)) for base in bases if base.__module__.startswith("osal.")]
        if choice.file:
            waiting += _imported_files(choice.file.read_bytes())
    sources: dict[Path, bytes] = {}
    while waiting:
        path = waiting.pop()
        if path not in sources:
            sources[path] = path.read_bytes()
            waiting += _imported_files(sources[path])
    return hashlib.sha256(b"\0".join(sorted(sources.values()))).hexdigest()


@cache
def _imported_files(source: bytes) -> list[Path]:
    paths = (ROOT.joinpath(*name.split(".")) for name in plugins.imported_names(source) if name.startswith("osal."))
    return [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
