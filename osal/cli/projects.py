"""The commands for labelling real images."""

import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

import osal
from osal.cli import options
from osal.errors import OsalError

app = typer.Typer()
PANEL = "Label your own images"
Several = list[str] | None


@app.command(rich_help_panel=PANEL)
def init(
    project: options.ProjectPath,
    data: Annotated[str, typer.Option(metavar="SOURCE", help="A folder of images at any depth, or another source.")],
    classes: Annotated[str, typer.Option(metavar="a,b,c", help="The classes that you want.")],
    examples: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder of examples for each class.")] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Labels that `osal import` can read.")] = None,
    strategy: options.Strategy = None,
    learner: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: selftrain.", rich_help_panel="Model")
    ] = None,
    encoder: options.Encoder = None,
    image_size: options.ImageSize = None,
    device: options.Device = None,
    seed: options.Seed = None,
    assignments: options.Set = None,
) -> None:
    """Start a project, and embed its images."""
    flags = options.keywords(locals())
    from osal.cli import display, project_display, terminal

    def created() -> None:
        display.say(f"Created {project}. You need not wait for the embedding: run `osal label {project}`,")
        display.say("in another terminal or after Ctrl-C, and it goes on behind the page.")

    with terminal.progress_bars():
        project_display.show_inventory(osal.init(created=created, **flags))


@app.command(rich_help_panel=PANEL)
def label(
    project: options.ProjectPath,
    budget: Annotated[int, typer.Option(metavar="N", help="Images in a batch.")] = 48,
    port: Annotated[int, typer.Option(metavar="P", help="0 takes any free one.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
    device: options.Device = None,
) -> None:
    """Label in a local page."""

    def started(address: str) -> None:
        print(f"Label at {address}\nEach answer is saved as you give it. Ctrl-C stops.", flush=True)
        if browser:  # in the background, as a browser may hold its caller until it is closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    osal.label(project, budget=budget, port=port, device=device or "auto", started=started)


@app.command(rich_help_panel=PANEL)
def query(
    project: options.ProjectPath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new .csv, or .json for Label Studio.")],
    budget: Annotated[int | None, typer.Option(metavar="N", help="Default: 100, or 200 for an audit.")] = None,
    audit: Annotated[bool, typer.Option("--audit", help="A random sample for `osal status` to measure on.")] = False,
    device: options.Device = None,
) -> None:
    """Write the next batch for a spreadsheet or Label Studio."""
    flags = options.keywords(locals())
    from osal.cli import project_display, terminal

    with terminal.progress_bars():
        project_display.show_query(osal.query(**flags), project, out)


@app.command("import", rich_help_panel=PANEL)
def import_answers(
    project: options.ProjectPath,
    file: Annotated[
        str | None, typer.Argument(help="CSV, an export of Label Studio, CVAT or osal, or class folders.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Let the file overrule stored answers.")] = False,
    checked: Annotated[
        bool, typer.Option("--checked", help="A person has checked every label, so take the model's too.")
    ] = False,
    current_names: Annotated[
        bool, typer.Option("--current-names", help="Names mean the files that have them now.")
    ] = False,
    image_column: Annotated[str | None, typer.Option(metavar="NAME", help="The column that names the images.")] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help="The column of the answers.")] = None,
    map: Annotated[Several, typer.Option(metavar="OLD=NEW", help="The class for a label of the file.")] = None,
    ignore: Annotated[Several, typer.Option(metavar="NAME", help="A label or tag to pass over.")] = None,
    ignore_rows: Annotated[
        Several, typer.Option("--ignore-row", metavar="ROW", help="A row to pass over, by its number or its image.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the imports so far.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last import, or with --undo N that one.")] = False,
    device: options.Device = None,
) -> None:
    """Take in answers from a file: all of them, or none."""
    flags = options.keywords(locals())
    del flags["listing"], flags["undo"]
    from osal.cli import import_display

    if listing:
        if file or undo:
            raise OsalError("--list takes no file, and no --undo")
        import_display.show_imports(osal.list_imports(project))
    elif undo:
        if file and not file.isdecimal():
            raise OsalError(f"--undo takes an import's number from --list, not {file!r}")
        import_display.show_undone(osal.undo_import(project, int(file) if file else None))
    elif file:
        from osal.cli import terminal

        flags["map"] = options.pairs(map, "--map takes OLD=NEW")
        with terminal.progress_bars():
            imported = osal.import_answers(**flags)
        import_display.show_imported(imported, project)
    else:
        raise OsalError("name a file to import, or give --list or --undo")


@app.command(rich_help_panel=PANEL)
def status(project: options.ProjectPath, device: options.Device = None) -> None:
    """Am I done? Labels, knowns likely left, doubtful labels, precision and recall."""
    flags = options.keywords(locals())
    from osal.cli import project_display, terminal

    with terminal.progress_bars():
        project_display.show_status(osal.status(**flags))


@app.command(rich_help_panel=PANEL)
def export(
    project: options.ProjectPath,
    formats: Annotated[str, typer.Option("--format", metavar="a,b", help="csv, folders, imagefolder, onnx.")] = "csv",
    precision: options.Precision = None,
    device: options.Device = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder in the project's.")] = None,
) -> None:
    """Write the labels, yours apart from the model's, or the model itself."""
    flags = options.keywords(locals())
    from osal.cli import project_display, terminal

    with terminal.progress_bars():
        project_display.show_export(osal.export(**flags))


@app.command(rich_help_panel=PANEL)
def edit(
    project: options.ProjectPath,
    add: Annotated[Several, typer.Option(metavar="NAME", help="A new class.")] = None,
    rename: Annotated[Several, typer.Option(metavar="OLD=NEW", help="Rename a class.")] = None,
    merge: Annotated[Several, typer.Option(metavar="OLD=INTO", help="Into another class, or into unknown.")] = None,
    data: Annotated[str | None, typer.Option(metavar="SOURCE", help="Where the images are now.")] = None,
    recall: Annotated[bool, typer.Option("--recall", help="Take back the batches that are out.")] = False,
) -> None:
    """Add, rename or merge classes, or say where the images have moved."""
    renames = options.pairs(rename, "--rename takes OLD=NEW")
    merges = options.pairs(merge, "--merge takes OLD=INTO")
    counts = osal.edit(project, add=add or (), rename=renames, merge=merges, data=data, recall=recall)
    print("Labels:", ", ".join(f"{name} {count:,}" for name, count in counts.items()))


@app.command(rich_help_panel=PANEL)
def embed(project: options.ProjectPath, device: options.Device = None) -> None:
    """Finish embedding, or take in new images now."""
    flags = options.keywords(locals())
    from osal.cli import project_display, terminal

    with terminal.progress_bars():
        project_display.show_inventory(osal.embed(**flags))
