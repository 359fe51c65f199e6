"""A comparison's tables as text cells, and those as Markdown and LaTeX."""

import re
from dataclasses import dataclass

import numpy as np

from osal.conventions import Array
from osal.simulation.report.ranking import Contender, Ranking
from osal.simulation.report.statistics import Estimate, estimate

FINAL_METRICS = {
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
    headings: list[str]
    rows: list[list[str]]
    caption: str

    def markdown(self) -> str:
        head, *body = ([_markdown(cell) for cell in row] for row in (self.headings, *self.rows))
        lines = [head, ["---", *["---:"] * (len(head) - 1)], *body]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_markdown(self.caption)}\n"

    def latex(self) -> str:
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (self.headings, *self.rows))
        columns = "l" + "r" * (len(self.headings) - 1)
        opening = r"\begin{table}", r"\centering\small", rf"\caption{{{_latex(self.caption)}}}"
        tabular = rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule"
        return "\n".join([*opening, *tabular, r"\end{tabular}", r"\end{table}", ""])


def summary(ranking: Ranking) -> ReportTable:
    def row(entry: Contender) -> list[str]:
        last = _spread(entry.curves("accuracy")[:, -1])
        if not entry.has_curve:
            return [entry.name, "-", last, "-", "-", "-"]
        gain = "-" if entry is ranking.reference else _points(ranking.gain(entry), "+")
        needed = entry.labels_to_reach(ranking.target)
        labels = "not reached" if needed is None else f"{needed:,.0f}"
        return [
            entry.name,
            _spread(entry.over_rounds("accuracy")),
            last,
            gain,
            labels,
            _mean(entry.over_rounds("precision")),
        ]

    headings = ["Strategy", "Mean acc.", "Last acc.", "Gain", f"Labels to {ranking.target:.1%}", "Precision"]
    overlap = max(record.overlap for entry in ranking.entries for record in entry.records)
    notes = [
        f"{ranking.title}; seeds: {len(ranking.seeds)}. In %, with 95% intervals.",
        "Mean accuracy is over the rounds with queries: the area under the curve.",
        f"Gain is over {ranking.reference.label}, paired by seed; its intervals are Bonferroni-corrected.",
        "† marks a method adapted from its paper." * any(each.records[0].adapted for each in ranking.ranked),
        "A limit sees the true labels." * bool(ranking.limits),
        f"Runs left out, as not every strategy has their seed: {ranking.left_out}." * bool(ranking.left_out),
        f"{overlap:,} test images are also in the pool." * bool(overlap),
    ]
    return ReportTable(headings, [row(entry) for entry in ranking.entries], " ".join(filter(None, notes)))


def pooled_unknowns(ranking: Ranking) -> ReportTable:
    def row(entry: Contender) -> list[str]:
        values = (np.array([record.test[0][key] for record in entry.records], float) for key in FINAL_METRICS)
        return [entry.name, str(entry.records[0].settings.detector), *map(_spread, values)]

    caption = "The last model on the test set, whose unknown classes were in the pool. In %, with 95% intervals."
    return ReportTable(["Strategy", "Detector", *FINAL_METRICS.values()], list(map(row, ranking.entries)), caption)


def at_threshold(ranking: Ranking) -> ReportTable | None:
    def row(entry: Contender) -> list[str]:
        values = (np.array([record.test[0].get(key) for record in entry.records], float) for key in THRESHOLD_METRICS)
        return [entry.name, *map(_spread, values)]

    if all(record.test[0]["open_accuracy"] is None for entry in ranking.entries for record in entry.records):
        return None
    caption = "The last model's decisions on the test set. Precision and recall count an accepted image as right if it"
    caption += " gets its class. In %, with 95% intervals."
    return ReportTable(["Strategy", *THRESHOLD_METRICS.values()], list(map(row, ranking.entries)), caption)


def unseen_sets(ranking: Ranking) -> ReportTable | None:
    def row(entry: Contender) -> list[str]:
        sets = [{row["dataset"]: row for row in each.benchmark if row["protocol"] == "sc"} for each in entry.records]
        pairs = ([[each[name][key] for each in sets] for key in ("unseen_fpr95", "unseen_auroc")] for name in names)
        return [entry.name, *(" / ".join(map(_mean, np.array(pair, float))) for pair in pairs)]

    names = list(dict.fromkeys(row["dataset"] for row in ranking.entries[0].records[0].benchmark))
    caption = "FPR95 / AUROC in % on the benchmark's sets, without the unknown images of the data's own classes."
    caption += " The pool also held an unlabelled source, which may show these." * bool(ranking.settings.unlabeled)
    return ReportTable(["Strategy", *names], list(map(row, ranking.entries)), caption) if names else None


def costs(ranking: Ranking) -> ReportTable:
    def row(entry: Contender) -> list[str]:
        megabytes = max(record.memory for record in entry.records) / 2**20
        seconds = entry.over_rounds("seconds").mean(), entry.curves("seconds").sum(1).mean()
        return [entry.name, *(f"{each:.2f}" for each in seconds), f"{megabytes:,.0f}"]

    caption = "Selection plus training. Memory is the process's resident peak, libraries and data included."
    return ReportTable(
        ["Strategy", "Seconds a round", "Seconds a run", "Peak MB"], list(map(row, ranking.ranked)), caption
    )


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
