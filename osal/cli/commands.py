"""The commands: each passes its flags to a Python call and shows the result."""

from pathlib import Path
from typing import Annotated

import typer

import osal
from osal.cli import options, projects
from osal.errors import OsalError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")
app.add_typer(projects.app)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"osal {osal.__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Open-set active learning: pick what to label, and train a classifier that can say "unknown"."""
    if not context.invoked_subcommand:
        typer.echo(context.get_help())


@app.command()
def run(
    strategy: options.Strategy = None,
    budget: options.Budget = None,
    rounds: options.Rounds = None,
    initial: options.Initial = None,
    data: options.Data = None,
    known: options.Known = None,
    known_classes: options.KnownClasses = None,
    unknown_share: options.UnknownShare = None,
    unlabeled: options.Unlabeled = None,
    encoder: options.Encoder = None,
    finetune: options.Finetune = None,
    aux_encoder: options.AuxEncoder = None,
    image_size: options.ImageSize = None,
    learner: options.Learner = None,
    detector: options.Detector = None,
    threshold: options.Threshold = None,
    device: options.Device = None,
    benchmark: options.Benchmark = None,
    eval: options.Eval = None,
    seed: options.Seed = None,
    config: options.Config = None,
    assignments: options.Set = None,
    out: options.Out = None,
) -> None:
    """Simulate rounds of labelling, with held-back labels as the oracle."""
    flags = options.keywords(locals())
    from osal.cli import display, terminal

    with terminal.progress_bars():
        result = osal.run(observer=display.RoundPrinter(), **flags)
    display.show_result(result)


@app.command()
def train(
    initial: options.Initial = None,
    data: options.Data = None,
    known: options.Known = None,
    known_classes: options.KnownClasses = None,
    unlabeled: options.Unlabeled = None,
    encoder: options.Encoder = None,
    finetune: options.Finetune = None,
    aux_encoder: options.AuxEncoder = None,
    image_size: options.ImageSize = None,
    learner: options.Learner = None,
    detector: options.Detector = None,
    threshold: options.Threshold = None,
    device: options.Device = None,
    benchmark: options.Benchmark = None,
    eval: options.Eval = None,
    seed: options.Seed = None,
    config: options.Config = None,
    assignments: options.Set = None,
    out: options.Out = None,
) -> None:
    """Train once on labelled and unlabelled images, with no queries."""
    flags = options.keywords(locals())
    from osal.cli import display, terminal

    with terminal.progress_bars():
        result = osal.train(observer=display.RoundPrinter(), **flags)
    display.show_result(result)


@app.command()
def resume(
    folder: options.RunFolder,
    rounds: Annotated[int | None, typer.Option(metavar="R", help="Extend the run to so many rounds in all.")] = None,
) -> None:
    """Finish an interrupted run, or extend one by more rounds."""
    from osal.cli import display, terminal

    with terminal.progress_bars():
        result = osal.resume(folder, rounds=rounds, observer=display.RoundPrinter())
    display.show_result(result)


@app.command()
def compare(
    strategies: options.Strategies = None,
    seeds: options.Seeds = None,
    limits: options.Limits = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    budget: options.Budget = None,
    rounds: options.Rounds = None,
    initial: options.Initial = None,
    data: options.Data = None,
    known: options.Known = None,
    known_classes: options.KnownClasses = None,
    unknown_share: options.UnknownShare = None,
    unlabeled: options.Unlabeled = None,
    encoder: options.Encoder = None,
    finetune: options.Finetune = None,
    aux_encoder: options.AuxEncoder = None,
    image_size: options.ImageSize = None,
    learner: options.Learner = None,
    detector: options.Detector = None,
    threshold: options.Threshold = None,
    device: options.Device = None,
    benchmark: options.Benchmark = None,
    eval: options.Eval = None,
    seed: options.Seed = None,
    config: options.Config = None,
    assignments: options.Set = None,
    metric: options.Metric = None,
    target: options.Target = None,
    reference: options.Reference = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="New, or an earlier comparison's to add to.")] = None,
) -> None:
    """Run strategies on shared splits and seeds, and write a report. Finished cells are not run again."""
    flags = options.keywords(locals())
    from osal.cli import ranking, terminal

    with terminal.progress_bars():
        outcome = osal.compare(observer=ranking.CellPrinter(), **flags)
    ranking.show_report(outcome)
    if outcome.failures:
        raise OsalError(f"{len(outcome.failures)} of the cells failed; the same command tries them again")


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Finished runs, or comparisons.")],
    metric: options.Metric = None,
    target: options.Target = None,
    reference: options.Reference = None,
    out: options.Out = None,
) -> None:
    """Rank finished runs that share a protocol, and write a report."""
    from osal.cli import ranking

    ranking.show_report(osal.report(*folders, out=out, metric=metric, target=target, reference=reference))


@app.command()
def check(
    method: Annotated[
        str | None, typer.Argument(help="A strategy, learner or detector: a name, file.py or file.py:Class.")
    ] = None,
    learner: Annotated[str | None, typer.Option(metavar="NAME", help="A learner to check with it, or alone.")] = None,
    detector: Annotated[str | None, typer.Option(metavar="NAME", help="A detector to check with it, or alone.")] = None,
) -> None:
    """Try a strategy, learner or detector on the awkward cases that every one must handle."""
    from osal.cli import display

    problems = osal.check(method, learner=learner, detector=detector)
    for case, problem in problems.items():
        display.say(f"FAILED  {case}: {problem}" if problem else f"ok      {case}", "red" if problem else None)
    if failed := sum(map(bool, problems.values())):
        names = " with ".join(filter(None, (method, learner, detector)))
        raise OsalError(f"{names} failed {failed} of {len(problems)} cases")


@app.command()
def evaluate(
    folder: options.RunFolder,
    benchmark: options.Benchmark = None,
    detectors: Annotated[str | None, typer.Option(metavar="a,b", help="Default: the run's own.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Score at most N images of each set.")] = None,
    mmd: Annotated[bool, typer.Option("--mmd", help="Also measure each set's distance from the known one.")] = False,
    device: options.Device = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder in the run's.")] = None,
) -> None:
    """Score detectors on an SC-OOD benchmark, or on the run's own test set."""
    flags = options.keywords(locals())
    from osal.cli import display, terminal

    with terminal.progress_bars():
        evaluation = osal.evaluate(**flags)
    display.show_evaluation(evaluation)
    display.say(f"Saved in {evaluation.folder}")


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A project, a run's folder or a saved model.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file to write.")],
    source: Annotated[str | None, typer.Argument(help="An image, or any data source. Default: the pool.")] = None,
    accept: Annotated[
        float | None, typer.Option(metavar="F", help="For a run: the share of knowns to keep. Default: 0.95.")
    ] = None,
    precision: options.Precision = None,
    device: options.Device = None,
) -> None:
    """Give each image a class, or "unknown"."""
    flags = options.keywords(locals())
    from osal.cli import display, terminal

    with terminal.progress_bars():
        predictions = osal.predict(**flags)
    display.show_predictions(predictions)
    display.say(f"Saved in {out}")


@app.command("list")
def list_methods(
    name: Annotated[str | None, typer.Argument(help="A method to describe in full.", show_default=False)] = None,
) -> None:
    """List the strategies, learners, detectors, encoders, data readers and named configs."""
    from osal.cli import display

    display.show_methods(name)
