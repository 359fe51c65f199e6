"""Options that several commands share. An option left out is None, so that a config file can set it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from osal.errors import OsalError


def _option(panel: str, metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


Text = str | None
Number = int | None

Strategy = Annotated[Text, _option("Rounds", "NAME", "A name from `osal list`, or file.py:Class. Default: scout.")]
Budget = Annotated[Number, _option("Rounds", "N", "Labels bought each round. Default: 100.")]
Rounds = Annotated[Number, _option("Rounds", "R", "Default: 5.")]
Initial = Annotated[Number, _option("Rounds", "N", "Initial labels for each known class. Default: 5; all in train.")]

Data = Annotated[Text, _option("Data", "SOURCE", "A folder, a file or a name. Default: synthetic glyphs.")]
Known = Annotated[
    Number, _option("Data", "N", "How many classes are known, drawn by the seed. Default: 40%; all in train.")
]
KnownClasses = Annotated[Text, _option("Data", "a,b,c", "The known classes, by name.")]
UnknownShare = Annotated[float | None, _option("Data", "F", "Thin the pool until this share of it is unknown.")]
Unlabeled = Annotated[
    Text, _option("Data", "SOURCE", "More images for the pool; unknown unless a list says otherwise.")
]

Encoder = Annotated[Text, _option("Model", "NAME", "A name from `osal list`, a timm model or a folder.")]
Finetune = Annotated[bool | None, _option("Model", "", "Train a pretrained encoder too.", "--finetune")]
AuxEncoder = Annotated[Text, _option("Model", "NAME", "Frozen features for methods that need them beside a network.")]
ImageSize = Annotated[Number, _option("Model", "PX", "The side of the images that the encoder sees.")]
Learner = Annotated[
    Text,
    _option(
        "Model", "NAME", "How the classifier is trained. Default: plain, but selftrain for a run on frozen features."
    ),
]
Detector = Annotated[Text, _option("Model", "NAME", "The score that tells known from unknown. Default: the learner's.")]
Threshold = Annotated[
    Text, _option("Model", "accept|f1", "Keep 95% of knowns, or balance precision and recall. Default: accept.")
]
Device = Annotated[Text, _option("Model", "D", "cpu, cuda, cuda:1, mps... Default: the best at hand.")]

Benchmark = Annotated[Text, _option("Run", "LISTS", "An SC-OOD folder of lists, or a YAML map of class folders.")]
Eval = Annotated[Text, _option("Run", "test|validation", "validation holds images out of the pool, for tuning.")]
Seed = Annotated[Number, _option("Run", "S", "Default: 0.")]
Config = Annotated[Path | None, _option("Run", "FILE", "YAML, or a name from `osal list`. Flags override it.")]
Set = Annotated[list[str] | None, _option("Run", "KEY=VALUE", "Any setting, such as training.epochs=50.", "--set")]
Out = Annotated[Path | None, _option("Run", "DIR", "A new folder. Default: one under runs/.")]

Strategies = Annotated[Text, _option("Grid", "a,b,c+learner", "Names or files, with options as in mine.py:alpha=0.3.")]
Seeds = Annotated[Number, _option("Grid", "N", "How many, counting up from --seed. Default: 5.")]
Limits = Annotated[
    bool | None,
    _option("Grid", "", "Also run the two limits that see true labels. Default: yes.", "--limits/--no-limits"),
]
Jobs = Annotated[Number, _option("Grid", "J", "Local processes. Default: one a core, up to 8; one with a GPU.")]
Scheduler = Annotated[Text, _option("Grid", "ADDRESS", "Run the cells on this Dask scheduler.")]
Metric = Annotated[Text, _option("Report", "open_map|accuracy", "What strategies are ranked by. Default: open_map.")]
Target = Annotated[
    float | None,
    _option("Report", "F", "Count labels to this accuracy, or this value of --metric. Default: the reference's last."),
]
Reference = Annotated[Text, _option("Report", "NAME", "The strategy that differences are taken from. Default: random.")]

Precision = Annotated[
    float | None,
    typer.Option(metavar="F", help="For a project: the precision to aim for. Default: balance it with recall."),
]
ProjectPath = Annotated[Path, typer.Argument(metavar="PROJECT", help="A project's folder.", show_default=False)]
RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.", show_default=False)]


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """A command's flags as keyword arguments of its Python call, with `--set` spread out."""
    given = {name: value for name, value in flags.items() if value is not None}
    assigned = pairs(given.pop("assignments", []), "--set takes KEY=VALUE")
    return given | assigned


def pairs(assignments: list[str] | None, usage: str) -> dict[str, str]:
    """KEY=VALUE texts as a mapping. `usage` begins the message for one without an equals sign."""
    values = {}
    for text in assignments or ():
        if "=" not in text:
            raise OsalError(f"{usage}, not {text!r}")
        key, value = text.split("=", 1)
        values[key.strip()] = value.strip()
    return values
