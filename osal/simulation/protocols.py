"""In a paper's protocol, each strategy has the learner and the constants of its own paper."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from osal.config import Choice, Settings, layered, named_configs, read_config

METHOD_KEYS = ("strategy", "learner")


def settings_under(
    config: str | Path | None, defaults: Mapping[str, Any], from_file: Mapping[str, Any], *flags: Mapping[str, Any]
) -> Settings:
    """Settings from these layers. `from_file` is what the config says."""
    settings = layered(defaults, from_file, *flags)
    if not _is_published(config):
        return settings
    return layered(defaults, _for_strategy(from_file, settings.strategy.name), *flags)


def _is_published(config: str | Path | None) -> bool:
    """Whether this is one of osal's own configs for a strategy, by name, by path or as an unchanged copy."""
    values = read_config(config)
    return "strategy" in values and values in _protocols()


def _for_strategy(protocol: Mapping[str, Any], strategy: str) -> dict[str, Any]:
    """The protocol's data and training, with the options and the learner that this strategy's own protocol names."""
    shared = {key: value for key, value in protocol.items() if key not in METHOD_KEYS}
    for each in (protocol, *_protocols()):
        if Choice.parse(each["strategy"], "strategy").name == strategy:
            return shared | {key: each[key] for key in METHOD_KEYS if key in each}
    return shared


def _protocols() -> list[dict[str, Any]]:
    configs = (read_config(path) for path in named_configs().values())
    return [values for values in configs if "strategy" in values]
