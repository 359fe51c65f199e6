"""In a paper's protocol, each strategy has the learner and the constants of its own paper."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from osal.config import Choice, named_configs, read_config

METHOD_KEYS = ("strategy", "learner")


def is_published_protocol(config: str | Path | None) -> bool:
    """Whether this is one of osal's own configs for a strategy, by name, by path or as an unchanged copy."""
    values = read_config(config)
    return "strategy" in values and values in _protocols()


def protocol_for(protocol: Mapping[str, Any], strategy: str) -> dict[str, Any]:
    """The protocol's data and training, with the options and the learner that this strategy's own protocol names."""
    shared = {key: value for key, value in protocol.items() if key not in METHOD_KEYS}
    for each in (protocol, *_protocols()):
        if Choice.parse(each["strategy"], "strategy").name == strategy:
            return shared | {key: each[key] for key in METHOD_KEYS if key in each}
    return shared


def _protocols() -> list[dict[str, Any]]:
    configs = (read_config(path) for path in named_configs().values())
    return [values for values in configs if "strategy" in values]
