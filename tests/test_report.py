import numpy as np
import pytest
from conftest import QUICK
from helpers import read_csv
from scipy import stats

import osal
from osal import OsalError
from osal.config import Choice
from osal.evaluation.metrics import open_map
from osal.simulation import plots
from osal.simulation.report import page, tables
from osal.simulation.report.ranking import Criteria, Ranking
from osal.simulation.report.record import Record
from osal.simulation.report.reporting import PAGE, write_report

RISING = [0.2, 0.4, 0.6, 0.8]
FAST = [0.2, 0.7, 0.9, 0.9]


@pytest.fixture(scope="module")
def finished(embeddings, tmp_path_factory):
    options = {"data": embeddings, "known": 3, "initial": 1, "budget": 10, "rounds": 3, "threads": 1, **QUICK}
    return osal.run(out=tmp_path_factory.mktemp("run"), strategy="random", learner="plain", **options)


@pytest.fixture
def runs(finished):
    """Makes five seeds of a strategy with the given curves. `gaps` are added to each seed's open_map."""
    template = Record.of_run(finished.folder)

    def make(strategy, open_map=RISING, accuracy=RISING, gaps=(0, 0, 0, 0, 0), learner="plain", **settings):
        records = []
        settings |= {"strategy": Choice(name=strategy), "learner": Choice(name=learner)}
        for seed, gap in enumerate(gaps):
            record = template.model_copy(deep=True)
            record.settings = record.settings.model_copy(update=settings | {"seed": seed})
            for row in record.rounds:
                row["accuracy"] = accuracy[row["round"]]
                row["open_map"] = open_map[row["round"]] + gap
            records.append(record)
        return records

    return make


@pytest.fixture
def written(tmp_path, monkeypatch):
    """Writes a report without its figures, and gives the text of one of its files."""
    monkeypatch.setattr(plots, "save", lambda figure, path: None)
    monkeypatch.setattr(page, "_data_uri", lambda figure: "")

    def write(records, name=PAGE):
        write_report(records, tmp_path / "report", Criteria(), {}, {})
        return (tmp_path / "report" / name).read_text(encoding="utf-8")

    return write


def cells(ranking, name):
    table = tables.summary(ranking)
    return next(dict(zip(table.headings, row, strict=True)) for row in table.rows if row[0] == name)


def test_a_round_and_the_evaluation_have_the_open_map_of_the_scores(finished):
    scores = finished.tables["scores"]
    expected = open_map(scores["score"], scores["label"], scores["prediction"])
    last_round = read_csv(finished.folder / "rounds.csv")[-1]
    assert list(last_round)[-1] == "open_map"
    assert float(last_round["open_map"]) == pytest.approx(expected)
    assert float(read_csv(finished.folder / "metrics.csv")[0]["open_map"]) == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "best"), [(None, "margin"), ("open_map", "margin"), ("accuracy", "random")])
def test_the_metric_decides_the_order_and_both_are_shown(metric, best, runs):
    ranking = Ranking(runs("margin", open_map=FAST) + runs("random", accuracy=FAST), Criteria(metric=metric))
    assert ranking.verdict.startswith(f"{best} wins")
    shown = cells(ranking, "margin")
    assert (shown["Last mAP"], shown["Last acc."]) == ("90.0 ± 0.0", "80.0 ± 0.0")


@pytest.mark.parametrize(
    ("metric", "heading", "labels"),
    [
        (None, "Labels to 70.0% acc.", "25"),
        ("accuracy", "Labels to 70.0% acc.", "25"),
        ("open_map", "Labels to 70.0% mAP", "10"),
    ],
)
def test_a_target_is_an_accuracy_unless_a_metric_is_given(metric, heading, labels, runs):
    ranking = Ranking(runs("margin", open_map=FAST) + runs("random"), Criteria(metric=metric, target=0.7))
    assert cells(ranking, "margin")[heading] == labels


def test_times_fewer_labels_is_for_the_last_value_of_the_reference(runs):
    records = runs("margin", open_map=FAST) + runs("random") + runs("entropy", open_map=[0.2, 0.3, 0.3, 0.3])
    rows = Ranking(records, Criteria(metric="open_map", target=0.3)).rows()
    assert [row["times_fewer_labels"] for row in rows] == [pytest.approx(30 / 15), 1, None]


def test_the_verdict_gives_the_margin_and_the_pairwise_table_the_ties(runs, written):
    gaps = [0.05, 0, 0.03, 0, -0.01]
    records = runs("margin", gaps=gaps) + runs("random")
    low, high = stats.ttest_1samp(100 * np.array(gaps), 0).confidence_interval()
    verdict = Ranking(records, Criteria()).verdict
    assert "margin over random is 1.4 points of mean open-set mAP" in verdict
    assert f"{low:.1f} to {high:.1f}" in verdict
    assert "+1.4<small>2\N{EN DASH}2\N{EN DASH}1<" in written(records)


def test_rounds_stored_without_open_map_are_ranked_by_accuracy(runs, written):
    records = runs("margin", open_map=FAST) + runs("random", accuracy=FAST)
    del records[-1].rounds[0]["open_map"]
    ranking = Ranking(records, Criteria(metric="open_map", target=0.3))
    assert (ranking.metric, ranking.ranked[0].name, ranking.target) == ("accuracy", "random", pytest.approx(0.9))
    assert ranking.caveats[1] == "The target is for open-set mAP, so it is not used."
    assert "because an earlier release stored rounds of random without open_map" in written(records)


@pytest.mark.parametrize("reference", [None, "random", "random+selftrain"])
def test_a_shared_learner_is_named_once_and_hides_no_reference(reference, runs):
    records = runs("margin", open_map=FAST, learner="selftrain") + runs("random", learner="selftrain")
    criteria = Criteria(reference=reference)
    criteria.require_reference_among([record.settings for record in records])
    ranking = Ranking(records, criteria)
    table = tables.summary(ranking)
    assert (ranking.reference.label, [row[0] for row in table.rows]) == ("random+selftrain", ["margin", "random"])
    assert table.markdown().count("selftrain") == 1
    assert not ranking.caveats


def test_a_reference_that_could_be_two_rows_is_refused(runs):
    compared = [record.settings for record in runs("random", learner="oe") + runs("random", learner="ova")]
    with pytest.raises(OsalError, match=r"could be random\+oe or random\+ova"):
        Criteria(reference="random").require_reference_among(compared)


@pytest.mark.parametrize("name", [PAGE, "table.md", "table.tex"])
def test_rows_that_differ_in_their_model_are_pointed_out(name, runs, written):
    other = {"learner": "e2oal", "neck": 64, "detector": Choice(name="ova")}
    text = written(runs("margin", FAST, **other) + runs("entropy", **other) + runs("random"), name)
    assert "e2oal for margin+e2oal, entropy+e2oal; plain for random+plain" in text
    for setting in other:
        assert f"The rows differ in {setting}" in text


def test_the_protocol_names_the_known_classes(runs, written):
    records = runs("random")
    assert f"<dt>known classes</dt><dd>{', '.join(records[0].classes)}</dd>" in written(records)
    records[1].classes = ["otter", "seal"]
    assert "<dt>known classes, seed 1</dt><dd>otter, seal</dd>" in written(records)
    for record in records:
        record.classes = []
    assert "<dt>known classes</dt><dd>not stored" in written(records)
