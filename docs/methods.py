"""Writes methods.md from the registry: python docs/methods.py"""

import inspect
from pathlib import Path

from osal import registry

TITLES = {
    "strategy": "Strategies",
    "learner": "Learners",
    "detector": "Detectors",
    "encoder": "Encoders",
    "reader": "Data readers",
}
OPENING = """# Methods

Each method's formula, its departures from its paper, and its options. `osal list NAME` prints the same.
Options follow the name: `--strategy pal:unknown_share=0.2:filter=false`. Any strategy takes `filter=true`, which puts
it behind the [cluster filter](pal.md#the-cluster-filter). This page is written by `python docs/methods.py`.
"""


def page():
    parts = [OPENING]
    for kind, names in registry.METHODS.items():
        methods = {name: registry.lookup(kind, name) for name in names}
        rows = (f"| `{name}` | {method.summary().replace('|', '&#124;')} |\n" for name, method in methods.items())
        parts += [f"## {TITLES[kind]}\n", "| Name | What it is |\n| --- | --- |\n" + "".join(rows)]
        for name, method in methods.items():
            details = inspect.cleandoc(method.__doc__).partition("\n\n")[2]
            fields = method.model_fields.items()
            options = ", ".join(f"`{key}`" if each.is_required() else f"`{key}={each.default}`" for key, each in fields)
            if details or method.model_fields.keys() - {"filter"}:
                parts += [f"### {name}\n", *[f"```text\n{details}\n```\n"] * bool(details)]
                parts += [f"Options: {options}\n"] * bool(options)
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("methods.md").write_text(page(), encoding="utf-8")
