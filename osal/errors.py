"""The error that users see."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class OsalError(Exception):
    """Input that osal cannot work with. The message is one line that names the cause."""


class Unreadable(OsalError):
    """One file that is no usable image."""

    def __init__(self, path: str, cause: BaseException) -> None:
        self.path, self.reason = path, first_line(cause).replace(repr(path), "").rstrip(": ")
        super().__init__(f"cannot read the image {path}: {self.reason}")


def not_among(what: str, name: str, valid: Iterable[str]) -> OsalError:
    """The error for a misspelt name, with the nearest valid one."""
    names = list(valid)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return OsalError(f"no {what} named {name!r}; did you mean {nearest[0]!r}?")
    shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    return OsalError(f"no {what} named {name!r}; " + (f"choose from {shown}" if names else "there are none"))


def describe(error: BaseException) -> str:
    """One line on an error in someone's method, with the place where it arose."""
    if isinstance(error, OsalError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    frame = ([each for each in frames if "-packages" not in each.filename] or frames)[-1]
    return f"{type(error).__name__}: {first_line(error)} ({Path(frame.filename).name}, line {frame.lineno})"


def first_line(error: BaseException) -> str:
    """A library's complaint, cut to fit in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
