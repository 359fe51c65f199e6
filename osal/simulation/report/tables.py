"""A comparison's tables as text cells, and those as Markdown and LaTeX."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from osal.conventions import Array
from osal.simulation.report.ranking import Contender, Metric, Ranking
from osal.simulation.report.statistics import Estimate, estimate

METRIC_HEADINGS: dict[Metric, str] = {"open_map": "mAP", "accuracy": "acc."}
FINAL_METRICS = {
    "oscr": "OSCR",
    "fpr95": "FPR95",
    "auroc": "AUROC",
    "aupr_in": "AUPR in",
    "aupr_out": "AUPR out",
    "ccr_1e-2": "CCR 1e-2",
}
THRESHOLD_METRICS = {
    "open_precision": "Precision",
    "open_recall": "Recall",
    "known_accepted": "Knowns kept",
    "unknown_rejected": "Unknowns rejected",
    "open_accuracy": "(C+1)-way accuracy",
    "macro_f1": "Macro-F1",
}
LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "\n": " ",
}


@dataclass(frozen=True)
class ReportTable:
    """A table whose cells are text. Its `caveats` follow the caption wherever it is shown."""

    headings: list[str]
    rows: list[list[str]]
    caption: str
    caveats: Sequence[str] = ()

    def markdown(self) -> str:
        """The table in GitHub's Markdown."""
        head, *body = ([_markdown(cell) for cell in row] for row in (self.headings, *self.rows))
        alignments = ["---", *("---:" for _ in head[1:])]
        lines = [f"| {' | '.join(line)} |" for line in (head, alignments, *body)]
        return "\n".join([*lines, "", _markdown(self._full_caption()), ""])

    def latex(self) -> str:
        """The table in LaTeX, for the package booktabs."""
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.headings, *self.rows))
        columns = "l" + "r" * (len(self.headings) - 1)
        lines = [
            r"\begin{table}",
            r"\centering\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_latex(self._full_caption())}}}",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            head,
            r"\midrule",
            *body,
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _full_caption(self) -> str:
        return " ".join([self.caption, *self.caveats])


def summary(ranking: Ranking) -> ReportTable:
    """The ranking, with its own metric first and the other one beside it."""
    cells = [_summary_cells(ranking, entry) for entry in ranking.entries]
    rows = [list(row.values()) for row in cells]
    return ReportTable(list(cells[0]), rows, _summary_caption(ranking), ranking.caveats)


def _summary_cells(ranking: Ranking, entry: Contender) -> dict[str, str]:
    """One row, by heading."""
    own = METRIC_HEADINGS[ranking.metric]
    needed = ranking.labels_to_target(entry)
    times_fewer = ranking.times_fewer_labels(entry)
    target = f"{ranking.target:.1%} {METRIC_HEADINGS[ranking.target_metric]}"
    cells = {
        f"Mean {own}": _spread(entry.over_rounds(ranking.metric)),
        f"Last {own}": _spread(entry.last(ranking.metric)),
        "Gain": "-" if entry is ranking.reference else _points(ranking.gain(entry), "+"),
        f"Labels to {target}": "not reached" if needed is None else f"{needed:,.0f}",
        "Times fewer": "-" if times_fewer is None else f"{times_fewer:.1f}",
    }
    for metric, heading in METRIC_HEADINGS.items():
        is_measured = any(not np.isnan(each.last(metric)).any() for each in ranking.entries)
        if metric != ranking.metric and is_measured:
            cells[f"Mean {heading}"] = _spread(entry.over_rounds(metric))
            cells[f"Last {heading}"] = _spread(entry.last(metric))
    cells["Precision"] = _mean(entry.over_rounds("precision"))
    if not entry.has_curve:
        cells = {heading: cell if heading.startswith("Last") else "-" for heading, cell in cells.items()}
    return {"Strategy": entry.marked_name} | cells


def _summary_caption(ranking: Ranking) -> str:
    reference = ranking.reference.name
    notes = [
        f"{ranking.title}; seeds: {len(ranking.seeds)}. In %, with 95% intervals.",
        f"Rows are ranked by mean {ranking.metric_name} over the rounds with queries: the area under the curve.",
        f"Gain is over {reference}, paired by seed; its intervals are Bonferroni-corrected.",
        f"Times fewer is the labels that {reference} buys to reach its last {ranking.metric_name}, divided by those"
        " that the row buys to reach it.",
    ]
    if ranking.target_metric != ranking.metric:
        notes.append("The target is an accuracy, because it was given without a metric.")
    if len(ranking.entries_by("learner")) == 1:
        notes.append(f"Every row has the learner {ranking.settings.learner}.")
    if any(entry.records[0].adapted for entry in ranking.ranked):
        notes.append("† marks a method adapted from its paper.")
    if ranking.limits:
        notes.append("A limit sees the true labels.")
    if ranking.left_out:
        notes.append(f"Runs left out, as not every strategy has their seed: {ranking.left_out}.")
    overlap = max(record.overlap for entry in ranking.entries for record in entry.records)
    if overlap:
        notes.append(f"{overlap:,} test images are also in the pool.")
    return " ".join(notes)


def pooled_unknowns(ranking: Ranking) -> ReportTable:
    """How well each last model tells known from unknown test images."""
    rows = [
        [entry.marked_name, str(entry.settings.detector), *_test_cells(entry, FINAL_METRICS)]
        for entry in ranking.entries
    ]
    caption = "The last model on the test set, whose unknown classes were in the pool. In %, with 95% intervals."
    return ReportTable(["Strategy", "Detector", *FINAL_METRICS.values()], rows, caption)


def at_threshold(ranking: Ranking) -> ReportTable | None:
    """Each last model's decisions, or None if no model has a threshold."""
    if all(record.test[0]["open_accuracy"] is None for entry in ranking.entries for record in entry.records):
        return None
    rows = [[entry.marked_name, *_test_cells(entry, THRESHOLD_METRICS)] for entry in ranking.entries]
    caption = (
        "The last model's decisions on the test set. Precision and recall count an accepted image as right if it"
        " gets its class. In %, with 95% intervals."
    )
    return ReportTable(["Strategy", *THRESHOLD_METRICS.values()], rows, caption)


def unseen_sets(ranking: Ranking) -> ReportTable | None:
    """How well each last model rejects the benchmark's sets, or None without a benchmark."""
    names = list(dict.fromkeys(row["dataset"] for row in ranking.entries[0].records[0].benchmark))
    if not names:
        return None
    rows = [[entry.marked_name, *(_unseen_cell(entry, name) for name in names)] for entry in ranking.entries]
    caption = "FPR95 / AUROC in % on the benchmark's sets, without the unknown images of the data's own classes."
    if ranking.settings.unlabeled:
        caption += " The pool also held an unlabelled source, which may show these."
    return ReportTable(["Strategy", *names], rows, caption)


def costs(ranking: Ranking) -> ReportTable:
    """The time that each strategy takes."""
    rows = []
    for entry in ranking.ranked:
        for_round = entry.over_rounds("seconds").mean()
        for_run = entry.curves("seconds").sum(1).mean()
        rows.append([entry.marked_name, f"{for_round:.2f}", f"{for_run:.2f}"])
    return ReportTable(["Strategy", "Seconds a round", "Seconds a run"], rows, "Selection plus training.")


def _test_cells(entry: Contender, columns: Iterable[str]) -> list[str]:
    return [_spread(np.array([record.test[0].get(column) for record in entry.records], float)) for column in columns]


def _unseen_cell(entry: Contender, dataset: str) -> str:
    rows = [row for record in entry.records for row in record.benchmark]
    rows = [row for row in rows if row["protocol"] == "sc" and row["dataset"] == dataset]
    fpr95 = np.array([row["unseen_fpr95"] for row in rows], float)
    auroc = np.array([row["unseen_auroc"] for row in rows], float)
    return f"{_mean(fpr95)} / {_mean(auroc)}"


def _mean(values: Array) -> str:
    return _points(Estimate(float(values.mean()), np.nan))


def _spread(values: Array) -> str:
    return _points(estimate(values))


def _points(value: Estimate, sign: str = "") -> str:
    interval = "" if np.isnan(value.half_width) else f" ± {100 * value.half_width:.1f}"
    return "-" if np.isnan(value.mean) else f"{100 * value.mean:{sign}z.1f}{interval}"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", text.replace("\n", " "))


def _latex(text: str) -> str:
    return "".join(LATEX.get(character, character) for character in text)
