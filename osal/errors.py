"""The error that users see."""

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class OsalError(Exception):
    """Input that osal cannot work with. The message is one line that names the cause.

    The command line prints the message and exits with status 1. A user's own method may raise it too.

    Example:
        >>> try:
        ...     osal.Project("nowhere")
        ... except osal.OsalError as error:
        ...     print(error)
        nowhere holds no run or project
    """


class Unmet(OsalError):
    """A method declares a need that the model does not meet."""


class InvalidData(OsalError, ValueError, TypeError):
    """Images or labels that a classifier cannot take. It is also what scikit-learn expects an estimator to raise."""


class Unreadable(OsalError):
    """One file that is no usable image."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"cannot read the image {self.path}: {self.reason}"


@contextmanager
def naming(place: object, *also: type[Exception]) -> Iterator[None]:
    """Say where an error of ours arose, and make ours of these other kinds."""
    kinds: tuple[type[Exception], ...] = (OsalError, *also)
    try:
        yield
    except kinds as error:
        message = first_line(error)
        raise OsalError(message if message.startswith(f"{place} ") else f"{place}: {message}") from None


def needs_extra(what: str, extra: str) -> OsalError:
    """The error for a feature whose optional packages are missing, with the command that installs them."""
    return OsalError(f'{what} needs an extra: pip install ".[{extra}]" in osal\'s folder')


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


def brief(value: object) -> str:
    """A value, cut to fit in a message."""
    text = " ".join(repr(value).split())
    return text if len(text) <= 80 else f"{text[:77]}..."


def first_line(error: BaseException) -> str:
    """A library's complaint, cut to fit in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
