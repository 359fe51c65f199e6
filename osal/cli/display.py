"""What the commands print. Users' text is never read as markup."""

import inspect
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich import box
from rich.table import Table

from osal import registry
from osal.cli.terminal import console
from osal.config import Settings, named_configs
from osal.data.pixels import FULL_DEPTH
from osal.data.split import Split
from osal.data.summary import Summary
from osal.errors import not_among
from osal.evaluation.scoring import Row
from osal.simulation.evaluation import Evaluation
from osal.simulation.prediction import Predictions
from osal.simulation.running import Observer, Result

MOST_COUNTS = 30
MOST_NAMES = 3
USES = {"training": "for training", "test": "for testing", "unused": "not used"}
ROUND_HEADINGS = {
    "round": "Round",
    "queried": "Queried",
    "open_map": "Open mAP",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "auroc": "AUROC",
    "fpr95": "FPR95",
    "seconds": "Seconds",
}
METRIC_HEADINGS = {
    "fpr95": ("", "FPR95"),
    "auroc": ("", "AUROC"),
    "aupr_in": ("AUPR", "in"),
    "aupr_out": ("AUPR", "out"),
    **{f"ccr_1e-{power}": ("CCR", f"1e-{power}") for power in (4, 3, 2, 1)},
    "accuracy": ("", "Acc."),
    "detection_error": ("Det.", "error"),
}


class RoundPrinter(Observer):
    """Prints each round's line as it ends, so that a log file grows too."""

    def started(self, folder: Path, settings: Settings, split: Split) -> None:
        size = f" at {settings.image_size} px" if settings.image_size else ""
        if settings.bit_depth != FULL_DEPTH:
            size += f" from {settings.bit_depth}-bit values"
        show_split(settings, split)
        queries = f", then {settings.rounds} rounds of {settings.budget} chosen by {settings.strategy_label}"
        say(f"Labels  {len(split.initial):,}" + (queries if settings.rounds else ""))
        say(f"Model   {settings.encoder}{size}, learner {settings.learner}, detector {settings.detector}")
        say(f"Run     {folder}\n")
        if split.overlap:
            fate = "had a copy that is left out of the pool" if settings.separate_copies else "are also in the pool"
            say(f"{len(split.overlap):,} test images {fate}; overlap.csv lists them\n", style="yellow")
        if split.unreadable:
            say(
                f"{len(split.unreadable):,} unreadable images are left out; unreadable.csv lists them\n", style="yellow"
            )

    def measured(self, row: Row) -> None:
        if row["round"] == 0:
            say("  ".join(ROUND_HEADINGS.values()), style="bold")
        cells = {key: percent(row.get(key)) for key in ROUND_HEADINGS}  # older runs have no open_map
        cells |= {"round": str(row["round"]), "queried": str(row["queried"]), "seconds": f"{row['seconds']:.1f}"}
        say("  ".join(cells[key].rjust(len(heading)) for key, heading in ROUND_HEADINGS.items()))
        if row["admitted"]:
            right = "" if row["admitted_right"] is None else f", {row['admitted_right']:,} of them right"
            say(f"      {row['admitted']:,} pseudo-labels{right}", style="dim")


def say(text: str, style: str | None = None) -> None:
    """Print text, and leave the wrapping of long lines to the terminal."""
    text = text.encode(errors="backslashreplace").decode()  # a file's name need not be valid Unicode
    console.print(text, style=style, soft_wrap=True)


def show_split(settings: Settings, split: Split) -> None:
    """What a run found in its data, and what it made of that."""
    say(f"Data    {settings.data}" + (f" ({split.note})" if split.note else ""))
    show_summary(split.summary)
    if split.unreadable:
        problems = [f"{name} ({problem})" for name, problem in split.unreadable.items()]
        say(f"Skipped unreadable images: {_some_of(problems)}", style="yellow")
    say(f"Known   {_some_of(split.classes, MOST_COUNTS)}")
    known_share = (split.pool.labels >= 0).mean()
    say(f"Pool    {len(split.pool):,} images, {known_share:.0%} of them in {len(split.classes)} known classes")
    is_given = settings.eval == "test" and any(part.use == "test" for part in split.summary.splits)
    say(f"Test    {len(split.test):,} images" + ("" if is_given else ", held out from the training images"))


def show_summary(summary: Summary) -> None:
    """The splits, classes and folders of a source with their counts, and what was passed over."""
    if summary.splits:
        say("Splits  " + ", ".join(f"{part.name} {part.images:,} ({USES[part.use]})" for part in summary.splits))
    if summary.classes:
        say(f"Classes {_counts(summary.classes)}")
    if summary.folders.keys() - {"."}:
        say(f"Folders {_counts(summary.folders)}")
    for kind, names in summary.passed_over.items():
        say(f"Skipped {kind}: {_some_of(names)}", style="yellow")


def _counts(counts: Mapping[str, int]) -> str:
    cells = [f"{name} {count:,}" for name, count in counts.items()]
    if len(cells) <= MOST_COUNTS:
        return ", ".join(cells)
    extremes = sorted({min(counts.values()), max(counts.values())})
    sizes = " to ".join(f"{count:,}" for count in extremes) + " images each"
    return f"{len(cells):,} with {sizes}: {', '.join(cells[:5])}, ..., {', '.join(cells[-2:])}"


def _some_of(names: Sequence[str], most: int = MOST_NAMES) -> str:
    if len(names) <= most:
        return ", ".join(names)
    return f"{', '.join(names[:MOST_NAMES])}, ... ({len(names):,} in all)"


def percent(rate: float | None) -> str:
    """A rate from 0 to 1 as a percentage with one decimal and no sign, or "-" for None."""
    return "-" if rate is None else f"{100 * rate:.1f}"


def show_result(result: Result) -> None:
    """Print a run's metrics on the test set and the benchmark, and where it is saved."""
    for evaluation in filter(None, (result.test, result.benchmark)):
        show_evaluation(evaluation)
    say(f"Saved in {result.folder}")


def show_evaluation(evaluation: Evaluation) -> None:
    """Print a table for each detector, with a row for each protocol and set."""
    for detector, group in itertools.groupby(evaluation.metrics, lambda row: row["detector"]):
        rows = list(group)
        width = max(len(row["dataset"]) for row in rows) + 3
        say(f"\nSC-OOD metrics of {detector}, in %")
        for line in zip(("", "Set"), *METRIC_HEADINGS.values(), strict=True):
            say(_line(line[0], width, line[1:]), style="bold")
        for row in rows:
            name = f"{row['protocol']} {row['dataset']}" if len(rows) > 1 else row["dataset"]
            cells = (percent(row[key]) for key in METRIC_HEADINGS)
            say(_line(name, width, cells), style="bold" if row["dataset"] == "mean" else None)
        _say_decisions([row for row in rows if row["protocol"] == "sc"][-1])
        if distances := [f"{row['dataset']} {row['mmd']:.3f}" for row in rows[: len(rows) // 2] if row["mmd"]]:
            say(f"Squared MMD from the known set: {', '.join(distances)}")
    if any(row["protocol"] == "dd" for row in evaluation.metrics):
        say("sc: an image is known by what it shows; dd: by the set that it comes from.")
    say(evaluation.note + "\n" if evaluation.note else "")


def _say_decisions(row: Row) -> None:
    say(f"Open-set mAP {percent(row['open_map'])}, OSCR {percent(row['oscr'])}, ECE {percent(row['ece'])}.")
    if row["open_accuracy"] is not None:
        say(
            f"At the threshold: {percent(row['known_accepted'])} of knowns kept, {percent(row['unknown_rejected'])} of"
            f" unknowns rejected, (C+1)-way accuracy {percent(row['open_accuracy'])},"
            f" macro-F1 {percent(row['macro_f1'])}."
        )


def _line(name: str, width: int, cells: Iterable[str]) -> str:
    return name.ljust(width) + "".join(f"{cell:>6}" for cell in cells)


def show_predictions(predictions: Predictions) -> None:
    """The counts of knowns and unknowns, and the threshold that parts them."""
    counts = Counter(row["label"] for row in predictions.rows)
    say(f"{counts.total():,} images: {counts.total() - counts['unknown']:,} known, {counts['unknown']:,} unknown")
    say(
        f"Unknown means a score below {predictions.threshold:.4g}, set on {predictions.calibration_images:,}"
        f" held-out answers {predictions.aim}"
    )
    show_unreadable(predictions.unreadable)


def show_unreadable(problems: Mapping[str, str]) -> None:
    """Each file that was left out, with its problem."""
    if problems:
        say(f"Left out as unreadable: {len(problems):,}", style="yellow")
    for name, problem in problems.items():
        say(f"  {name}: {problem}")


def show_methods(wanted: str | None) -> None:
    """List every registered method, or describe the one with this name."""
    if wanted:
        _describe(wanted)
        return
    for kind in registry.METHODS:
        table = table_of(kind.capitalize(), "")
        table.columns[0].min_width = 20
        for name in registry.names(kind):
            table.add_row(name, registry.lookup(kind, name).summary())
        console.print(table, "")
    say(f"The papers' protocols, for --config: {', '.join(named_configs())}\n")
    say("`osal list NAME` gives a method's formula, departures and options.")


def _describe(name: str) -> None:
    kinds = [kind for kind in registry.METHODS if name in registry.names(kind)]
    if not kinds:
        raise not_among("method", name, (name for kind in registry.METHODS for name in registry.names(kind)))
    for kind in kinds:
        method = registry.lookup(kind, name)
        say(f"{name} ({kind})", style="bold")
        say(inspect.cleandoc(method.__doc__ or "") + "\n")
        for option, field in method.model_fields.items():
            say(f"  {option}" + ("" if field.is_required() else f" = {field.default}"))


def table_of(*headings: str) -> Table:
    """An empty table with these headings, in the style that all commands use."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table
