"""osal's own output, when it comes back. Only what a person changed in it is an answer."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

from osal.errors import OsalError
from osal.project import outputs
from osal.project.answers import WITHDRAWN
from osal.project.class_names import plain
from osal.project.exchange.entry import Entry
from osal.project.imports.draft import Draft, Target
from osal.project.imports.names import add_named
from osal.project.outputs import Output, Said
from osal.utils.outputs import BATCH_COLUMNS

UNRECORDED = (
    "it holds a model's labels, and this project has no record of writing them, so osal cannot tell which were changed."
    " They may be from another project, a read-only one or an earlier release, or have lost the column `score`."
    " Import only the changed rows' id and label, or edit a new prediction or export"
)
COPIED = (
    "from an earlier prediction or export. If it is an edited copy of that, import the original with all its columns,"
    " or in its place in the export"
)
PROBES = 21  # rows that are enough to rule an output out
COARSEST = 0.005  # a spreadsheet may have rounded a number, to no fewer than two decimals
WHOLESALE = 0.8  # of the rows
FEWEST = 5  # rows that can show a file to be a copy


def add_table(draft: Draft, entries: Sequence[Entry]) -> None:
    """State the answers in a table's rows, whoever wrote it."""
    if not entries:
        return
    columns = entries[0].cells
    if _label_column(draft) == "suggestion" and BATCH_COLUMNS.issubset(columns) and not draft.options.checked:
        raise unchecked_refusal(draft, "its column `suggestion` holds the model's labels")
    if found := recognise(draft, entries):
        add_returned(draft, entries, found)
        return
    if not _has_own_column(draft, entries):
        require_no_model_labels(draft, entries)
    add_named(draft, entries)


def recognise(draft: Draft, entries: Sequence[Entry]) -> list[Output]:
    """The outputs that these rows can be from, which their scores tell. Several may have the same scores."""
    scored = [entry for entry in entries if entry.cells.get("score", "").strip()]
    if not scored:
        return []
    probes = scored[:: len(scored) // PROBES + 1]
    misses: dict[Output, tuple[int, int]] = {}
    for output in outputs.recall(draft.project, "pool", "other"):
        if 2 * sum(_fits(output, entry) for entry in probes) > len(probes):
            inexact = [entry for entry in scored if not _fits(output, entry, exactly=True)]
            misses[output] = sum(not _fits(output, entry) for entry in inexact), len(inexact)
    fewest = min(misses.values(), default=None)
    return [output for output, counts in misses.items() if counts == fewest]


def require_no_model_labels(draft: Draft, entries: Sequence[Entry]) -> None:
    """Refuse rows from no known output whose columns show that a model labelled some."""
    if draft.options.checked:
        return
    for entry in entries:
        source = plain(entry.cells.get("source", ""))
        has_numbers = all(entry.cells.get(name, "").strip() for name in ("confidence", "score"))
        if source in ("sure", "doubtful") or (has_numbers and source != "person"):
            raise unchecked_refusal(draft, UNRECORDED)


def add_returned(draft: Draft, entries: Sequence[Entry], candidates: list[Output]) -> None:
    """State what was changed in the rows of one of these outputs. Rows that were added go by their names."""
    added = []
    own = []
    for entry in entries:
        has_score = bool(entry.cells.get("score", "").strip())
        if all(_fits(output, entry) if has_score else _said(output, entry) for output in candidates):
            own.append(entry)
        elif has_score and not draft.options.checked:
            draft.complain(entry, f"its numbers are not those that osal wrote for {entry.image!r} with the other rows")
        else:
            added.append(entry)
    said = {output: list(filter(None, (_said(output, entry) for entry in own))) for output in candidates}
    add_changes(draft, own, said)
    add_named(draft, added)


def add_changes(draft: Draft, entries: Sequence[Entry], said: dict[Output, list[Said]]) -> None:
    """State the entries that differ from what was said of them, given that for each output that they can be from."""
    has_own_column = _has_own_column(draft, entries)
    takes_all = draft.options.checked or has_own_column
    changed = {
        output: [not _repeats(draft, entry, output, each) for entry, each in zip(entries, rows, strict=True)]
        for output, rows in said.items()
    }
    # With the same scores, two outputs still differ in many labels if classes have swapped their names.
    most = 2 * min(map(sum, changed.values())) + FEWEST
    candidates = [output for output in said if sum(changed[output]) <= most]
    oldest = candidates[-1]
    ids = {key: answer.id for key, answer in draft.log.latest.items()}
    ids |= {file.key: name for name, file in reversed(draft.project.ready().items())}
    found = []
    for row, entry in enumerate(entries):
        written = said[oldest][row]
        is_answer = {takes_all or changed[output][row] for output in candidates}
        if is_answer == {False}:
            draft.untouched += 1
        elif len(is_answer) > 1 or any(said[output][row].key != written.key for output in candidates):
            remedy = "import it in a file of only `id` and `label`"
            draft.complain(entry, f"it fits several of osal's outputs, which differ on {entry.image!r}; {remedy}")
        elif oldest.kind == "other" and written.key not in ids:
            draft.complain(entry, f"{entry.image!r} was predicted from another source, and is no image of this project")
        else:
            name = ids.get(written.key, entry.image)
            target = Target(name, written.key) if has_own_column else _correction(draft, name, oldest, written)
            found.append((entry, target))
    draft.state(found)


def require_no_copy(draft: Draft) -> None:
    """Refuse statements that are the model's labels over again, from an output that has lost what tells it apart."""
    log = draft.log
    asked = {question.key for batch in log.batches for question in batch.questions}
    unasked = {
        each.target.key: each
        for each in draft.statements
        if not each.target.is_correction and each.target.key not in asked and each.answer != log.answer(each.target.key)
    }
    if draft.options.checked or len(unasked) < FEWEST:
        return
    for output in outputs.recall(draft.project, "pool", "other"):
        by_model = output.model_rows()
        listed = Counter(output.said(row).source for key, row in by_model.items() if key not in asked)
        by_picture = [(each.entry, output.said(by_model[key])) for key, each in unasked.items() if key in by_model]
        # If the files were renumbered since, the same labels now stand beside other pictures.
        by_name = [(each.entry, _said(output, each.entry)) for each in unasked.values()]
        for pairs in (by_picture, by_name):
            of_model = [(entry, said) for entry, said in pairs if said and said.source != "person"]
            same = [_repeats(draft, entry, output, said) for entry, said in of_model]
            # A good model agrees with most honest labels too, so a copy must also hold most of what was written.
            written = sum(listed[source] for source in {said.source for _, said in of_model})
            if len(same) >= max(written // 2, FEWEST) and sum(same) >= WHOLESALE * len(same):
                raise unchecked_refusal(draft, f"{sum(same):,} of its labels are the model's own, {COPIED}")


def unchecked_refusal(draft: Draft, cause: str) -> OsalError:
    """The error that refuses a model's labels, with how to say that a person has checked them."""
    return draft.refusal(f"{cause}; {draft.options.remedies.model_labels}")


def _correction(draft: Draft, name: str, output: Output, said: Said) -> Target:
    shown = draft.log.name_after(said.label, output.renames) if said.source == "person" else WITHDRAWN
    log_length = 0 if output.kind == "other" else output.answers  # a prediction of other images shows no answer
    return Target(name, said.key, is_correction=True, log_length=log_length, shown=shown)


def _repeats(draft: Draft, entry: Entry, output: Output, said: Said) -> bool:
    """Whether the entry has the label that was said, under its name at the time or its present one."""
    if entry.answer == said.label or plain(said.label) in (plain(entry.answer), plain(entry.answer).removeprefix("'")):
        return True
    return draft.meaning(entry.answer) == draft.log.name_after(said.label, output.renames)


def _label_column(draft: Draft) -> str:
    return plain(draft.options.label_column or "label")


def _has_own_column(draft: Draft, entries: Sequence[Entry]) -> bool:
    """Whether the answers are in a column that a person added beside the model's."""
    return _label_column(draft) != "label" and bool(entries) and "label" in entries[0].cells


def _said(output: Output, entry: Entry) -> Said | None:
    for name in (entry.image, entry.cells.get("id", "")):
        for reading in (name, name.strip(), name.strip().removeprefix("'")):
            if reading in output.rows:
                return output.said(output.rows[reading])
    return None


def _fits(output: Output, entry: Entry, *, exactly: bool = False) -> bool:
    """A person who corrects a row may well clear its confidence, or set it to 1."""
    said = _said(output, entry)
    if not said or not _shows(entry.cells["score"], said.score):
        return False
    confidence = entry.cells.get("confidence", "").strip()
    return not confidence or _shows(confidence, said.confidence) or (not exactly and _shows(confidence, 1))


def _shows(cell: str, value: float) -> bool:
    """Whether the cell holds this number, to as many digits as it has."""
    try:
        number = Decimal(cell.strip().removeprefix("'").replace(",", "."))
    except InvalidOperation:
        return False
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int):
        return False
    rounding = min(0.5 * 10.0 ** min(exponent, 0), COARSEST)
    return math.isfinite(float(number)) and abs(float(number) - value) <= rounding + 1e-6 * abs(value)
