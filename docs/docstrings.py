"""Prepares osal's docstrings for the API reference, which is otherwise made from the source alone."""

import inspect
import re

import griffe


class AsAtRunTime(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        """Show the keywords that `@public` spells out in place of `**options`."""
        is_public = any(decorator.callable_path == "osal.utils.calls.public" for decorator in func.decorators)
        if is_public and "options" in func.parameters:
            function = griffe.dynamic_import(func.path)
            func.docstring.value = inspect.getdoc(function)
            func.parameters = griffe.Parameters(*map(parameter, inspect.signature(function).parameters.values()))

    def on_object(self, *, obj, **_):
        """Griffe shows a section as code only if it is called "Examples"."""
        if obj.docstring:
            obj.docstring.value = re.sub(r"^Example:$", "Examples:", obj.docstring.value, flags=re.MULTILINE)


def parameter(given):
    annotation = inspect.formatannotation(given.annotation)
    return griffe.Parameter(
        given.name,
        annotation=re.sub(r"(\w+\.)+", "", annotation),  # without the modules' names
        kind=griffe.ParameterKind[given.kind.name.lower()],
        default=None if given.default is given.empty else repr(given.default),
    )
