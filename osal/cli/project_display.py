"""What the commands for a project print."""

import shlex
from pathlib import Path

from osal.cli.display import say, show_summary, show_unreadable, table_of
from osal.cli.terminal import console
from osal.conventions import RESERVED_ANSWERS
from osal.project.answers import Issued
from osal.project.audit import Audit, Interval
from osal.project.exchange.label_studio import config_path
from osal.project.exporting import Exported
from osal.project.folder import ProjectFolder
from osal.project.status import Outlook, Status

SHOWN_SUSPECTS = 10


def show_inventory(status: Status) -> None:
    """What the project found in its source, and how much of that is ready."""
    show_summary(status.summary)
    parts = {"are copies": status.copies, "more are not embedded yet": status.waiting, "are out in a batch": status.out}
    say(f"{status.images:,} images are ready" + "".join(f"; {n:,} {text}" for text, n in parts.items() if n))
    if not status.source:
        say("The images are out of reach; `osal edit --data` says where they are now.", style="yellow")
    show_unreadable(status.unreadable)


def show_status(status: Status) -> None:
    """The inventory, a table of the classes, and what the model and the last audit say."""
    show_inventory(status)
    outlook = status.outlook
    audit = status.audit
    titles = ["Class", "Labels"]
    if outlook:
        titles.append("Predicted")
    if audit:
        titles += ["Precision", "Recall"]
    table = table_of(*titles)
    for column in table.columns[1:]:
        column.justify = "right"
    for name, count in status.answers.items():
        cells = [name, f"{count:,}"]
        if outlook:
            cells.append(f"{outlook.predicted[name]:,}" if name in outlook.predicted else "")
        if audit and name in audit.precision:
            cells += [_rate(audit.precision[name]), _rate(audit.recall[name])]
        table.add_row(*cells)
    console.print("", table, "", sep="")
    if outlook:
        missing = [name for name, count in status.answers.items() if not count and name not in RESERVED_ANSWERS]
        _show_outlook(outlook, missing)
        _show_audit(audit)


def show_query(batch: Issued, project: Path, out: Path) -> None:
    """Where the batch is, and how to answer it."""
    say(f"{len(batch.questions):,} images are in {out}")
    if out.suffix.lower() == ".csv":
        say("Fill in the column `label` with a class, unknown or skip, then run `osal import`.")
        return
    source = Path(ProjectFolder(project).require_source())
    say("Start Label Studio with\n  LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true")
    say(f"  LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={shlex.quote(str(source.parent))}")
    say(f"Give a project the labelling config in {config_path(out)}, and {source} as a Local Files source")
    say(f"storage, without syncing it. Import {out}, label, export as JSON, then run `osal import`.")


def show_export(exported: Exported) -> None:
    """A table of the exported labels, by class and by who gave them."""
    table = table_of("Class", "A person's", "Model, sure", "Model, doubtful")
    for column in table.columns[1:]:
        column.justify = "right"
    for name in exported.counts["person"]:
        table.add_row(name, *(f"{counts[name]:,}" for counts in exported.counts.values()))
    console.print(table)
    if exported.absent:
        say(f"{exported.absent:,} answers are on examples or on removed images; absent.csv lists them")
    say(f"Saved in {exported.folder}")


def _show_outlook(outlook: Outlook, missing: list[str]) -> None:
    left = sum(outlook.predicted.values()) - outlook.predicted["unknown"]
    say(f"Knowns likely left among the unanswered images, by the model: {left:,}")
    if missing:
        say(f"No label yet for {', '.join(missing)}. An example photo helps: see `osal label`.", style="yellow")
    if outlook.changed is not None:
        advice = "more labels will change little" if outlook.changed < 0.02 and not missing else "go on labelling"
        say(f"The last {outlook.recent:,} answers changed {outlook.changed:.1%} of the accepted images: {advice}")
    say(f"Labels that look wrong: {len(outlook.suspects) or 'none'}")
    for suspect in outlook.suspects[:SHOWN_SUSPECTS]:
        say(f"  {suspect.id}: answered {suspect.answer}, looks like {suspect.expected}")


def _show_audit(audit: Audit | None) -> None:
    if not audit:
        say("Precision and recall need a finished audit: the page's Audit button, or `osal query --audit`.")
        return
    knowns = audit.knowns
    since = f", drawn {audit.answers_since:,} answers ago" if audit.answers_since else ""
    say(f"Precision and recall are in %, with 95% intervals, from an audit of {audit.size:,} images{since}.")
    say(f"Knowns among the images that had no answer then: {knowns.value:,.0f} ({knowns.low:,.0f}-{knowns.high:,.0f})")


def _rate(interval: Interval | None) -> str:
    return f"{100 * interval.value:.0f} ({100 * interval.low:.0f}-{100 * interval.high:.0f})" if interval else "-"
