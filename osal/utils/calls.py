"""What every public call shares: keywords that `help()` shows, and an `OsalError` for an argument of the wrong type."""

import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterator, Set
from typing import Any, ParamSpec, TypeVar, Unpack

from osal.errors import OsalError, brief

P = ParamSpec("P")
R = TypeVar("R")


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Check each argument against its annotation, and spell out `**options: Unpack[...]` in signature and docstring.

    Those options are settings, which are checked where they are parsed.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise OsalError(f"{function.__name__}: {error}") from None
        for name, value in bound.arguments.items():
            given = device_name(value) if name == "device" else value
            bound.arguments[name] = _converted(signature.parameters[name], given)
        return function(*bound.args, **bound.kwargs)

    *named, last = signature.parameters.values()
    if typing.get_origin(last.annotation) is Unpack:
        (options,) = typing.get_args(last.annotation)
        checked.__signature__ = signature.replace(parameters=[*named, *_keywords(options)])  # type: ignore[attr-defined]
        checked.__doc__ = _with_keywords(inspect.cleandoc(function.__doc__ or ""), options)
    return checked


def device_name(value: Any) -> Any:
    """The name of a `torch.device`. Anything else stays as it is."""
    torch = sys.modules.get("torch")  # slow to import, and whoever has a device has imported it
    return str(value) if torch and isinstance(value, torch.device) else value


def _converted(parameter: inspect.Parameter, value: Any) -> Any:
    """The value as the annotation has it. One that is written as text names a type that is slow to import."""
    annotation = parameter.annotation
    if parameter.kind is parameter.VAR_KEYWORD or annotation is parameter.empty or isinstance(annotation, str):
        return value
    if parameter.kind is parameter.VAR_POSITIONAL:
        return tuple(_converted(parameter.replace(kind=parameter.POSITIONAL_ONLY), each) for each in value)
    if type(value) in (annotation, *typing.get_args(annotation)) and typing.get_origin(annotation) is not list:
        return value
    if annotation is Any:
        return value
    if hasattr(value, "tolist"):  # NumPy's and pandas's values
        value = value.tolist()
    if isinstance(value, Set | Iterator):
        value = list(value)
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    try:
        return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(value)
    except ValidationError:
        expected = inspect.formatannotation(annotation).replace("collections.abc.", "").replace("pathlib.", "")
        raise OsalError(f"{parameter.name} = {brief(value)}: expected {expected}") from None


def _keywords(options: type) -> Iterator[inspect.Parameter]:
    for name, annotation in typing.get_type_hints(options).items():
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation | None)


def _with_keywords(docstring: str, options: type) -> str:
    """The docstring, with each option's description in place of the line on `**options`."""
    lines = [line for line in docstring.splitlines(keepends=True) if "**options:" in line]
    hints = typing.get_type_hints(options, include_extras=True)
    described = "".join(f"    {name}: {hint.__metadata__[0]}\n" for name, hint in hints.items())
    return docstring.replace(lines[0], described)
