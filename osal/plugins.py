"""Users' own code: loading it from a file, keeping what was given as an object, and telling when it has changed."""

import ast
import hashlib
import importlib
import pickle
import pickletools
import runpy
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from osal.errors import OsalError, first_line
from osal.utils.files import cache_folder, replacing, write_text

MODULE_NAME = "osal_user_code"
LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())

_folders: list[str] = []  # those that were added to sys.path
_imported: dict[str, tuple[Path, bytes]] = {}  # the file and the text that each of the users' modules was read from


def classes_in(path: Path) -> list[type]:
    """Run a Python file, and return the classes that it defines. It can import the files beside it."""
    _make_importable(path.absolute().parent)
    _forget_changed(_Imports([path]).modules)
    # Python takes cached bytecode for current if an edit keeps a file's size and its time to the second.
    wrote_bytecode = sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    try:
        defined = runpy.run_path(str(path), run_name=MODULE_NAME).values()
    finally:
        sys.dont_write_bytecode = wrote_bytecode
    return [item for item in defined if isinstance(item, type) and item.__module__ == MODULE_NAME]


def pickled(item: object) -> bytes:
    """A pickle that holds the code of any class that could not be imported."""
    import cloudpickle

    try:
        content: bytes = cloudpickle.dumps(item)
    except Exception as error:  # whatever the object holds
        raise OsalError(f"cannot hand {item!r} to another process: {first_line(error)}") from None
    return content


def blank_instance(pickled_class: bytes) -> object:
    """An instance that pickle then gives its state."""
    return object.__new__(pickle.loads(pickled_class))


def keep(item: object, key: str | None = None) -> str:
    """Copy an object into the cache, where other processes and later commands find it under the returned key."""
    content = pickled(item)
    key = key or hashlib.sha256(content).hexdigest()[:32]
    with replacing(_kept_path(key)) as scratch:
        scratch.write_bytes(content)
    texts = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    modules = texts & sys.modules.keys() - {"__main__"}
    write_text(_kept_path(key).with_suffix(".txt"), "\n".join(sorted(modules)))
    return key


def kept(key: str, what: str) -> Any:
    """The object that `keep` put under this key."""
    import cloudpickle

    try:
        return cloudpickle.loads(_kept_path(key).read_bytes())
    except Exception as error:  # it is gone, or its class cannot be imported here
        cause = "the cache no longer holds it" if isinstance(error, FileNotFoundError) else first_line(error)
        raise OsalError(f"cannot load {what} that was given in Python: {cause}") from None


def modules_of_kept(key: str) -> list[str]:
    """The modules that a kept object refers to."""
    return _kept_path(key).with_suffix(".txt").read_text(encoding="utf-8").split()


def code_digest(files: Iterable[Path], modules: Iterable[str] = ()) -> str:
    """A hash of these files and modules, of all that they import, and of the versions of the libraries among that."""
    files = list(files)
    for path in files:
        _make_importable(path.absolute().parent)
    imports = _Imports(files, modules)
    sources = sorted(path.read_bytes() for path in {*files, *imports.modules.values()})
    versions = [_version(library).encode() for library in sorted(imports.libraries)]
    return hashlib.sha256(b"\0".join(sources + versions)).hexdigest()


def imported_names(source: bytes, package: str = "") -> Iterator[str]:
    """Every module that this code may import, in a function too. Some of the names are not modules."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # running it gives the better message
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.rsplit(".", node.level - 1)[:1] if node.level else []
            module = ".".join(filter(None, [*parents, node.module]))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


class _Imports:
    """What some code imports, directly or not: the files of the user's own modules, and the names of libraries."""

    def __init__(self, files: Iterable[Path], modules: Iterable[str] = ()) -> None:
        self.modules: dict[str, Path] = {}
        self.libraries: set[str] = set()
        for path in files:
            self._follow(path, package="")
        for name in modules:
            self._add(name)

    def _follow(self, path: Path, package: str) -> None:
        for name in imported_names(path.read_bytes(), package):
            self._add(name)

    def _add(self, name: str) -> None:
        """Find a module and the packages above it, without running any of them."""
        parts = name.split(".")
        if parts[0] in sys.stdlib_module_names or parts[0] == "osal":
            return
        folders = sys.path
        for depth, part in enumerate(parts, 1):
            spec = PathFinder.find_spec(part, folders)
            if spec is None:
                return
            folders = list(spec.submodule_search_locations or ())
            if (spec.origin or folders[0]).startswith(LIBRARY_FOLDERS):
                self.libraries.add(parts[0])
                return
            module = ".".join(parts[:depth])
            if spec.origin and module not in self.modules:
                self.modules[module] = Path(spec.origin)
                if spec.origin.endswith(".py"):
                    self._follow(Path(spec.origin), module if folders else module.rpartition(".")[0])


def _make_importable(folder: Path) -> None:
    """After the libraries, so that a file named `random.py` hides none, and before other users' folders."""
    importlib.invalidate_caches()
    if str(folder) in sys.path and str(folder) not in _folders:
        return
    earlier = [each for each in _folders if each != str(folder)]
    sys.path[:] = [*(each for each in sys.path if each not in _folders), str(folder), *earlier]
    _folders[:] = [str(folder), *earlier]


def _forget_changed(modules: dict[str, Path]) -> None:
    """Have these modules imported anew if one was edited, or if one of its name came from another folder."""
    current = {name: (path, path.read_bytes()) for name, path in modules.items()}
    if not current.items() <= _imported.items():
        for name in current:
            sys.modules.pop(name, None)
    _imported.update(current)


@cache
def _version(library: str) -> str:
    # Most libraries are installed under their own name, and looking through all for the rest takes a second.
    named = list(metadata.distributions(name=library))
    found = named or [metadata.distribution(name) for name in metadata.packages_distributions().get(library, ())]
    return " ".join([library, *(distribution.version for distribution in found)])


def _kept_path(key: str) -> Path:
    return cache_folder("given") / f"{key}.pickle"
