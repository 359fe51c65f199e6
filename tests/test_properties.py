"""Seeded property tests for the metrics, the batch rules, the store and the parsers."""

import csv
import io
import json
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from osal import OsalError
from osal.config import Settings, load_settings
from osal.conventions import generator
from osal.data.readers.lists import read_list
from osal.evaluation.metrics import auroc, scood_metrics
from osal.project.exchange import read_entries
from osal.storage.migrations import create_tables
from osal.storage.store import Answer, Store
from osal.strategies.batches import central, highest, spread, take_turns, topped_up
from osal.utils.neighbors import _join_closest, nearest, unit
from osal.utils.tables import read_table, write_csv

scored = st.lists(st.tuples(st.integers(-5, 5), st.integers(-1, 2), st.integers(0, 2)), max_size=40).map(
    lambda rows: np.array([(0, -1, 0), (0, 0, 0), *rows]).T
)
STORED = st.text(), st.text(), st.integers(0, 9), st.text()
names = st.text("abz 07,;'\"=é猫:#-", min_size=1, max_size=8).filter(lambda text: text == text.strip())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@given(scored, st.randoms())
def test_metrics_are_rates_that_depend_on_ranks_alone(table, random):
    metrics = scood_metrics(table[0].astype(float), *table[1:])
    scores, labels, predictions = table[:, random.sample(range(table.shape[1]), table.shape[1])]
    assert scood_metrics(np.exp(scores), labels, predictions) == pytest.approx(metrics)
    assert all(0 <= value <= 1 for value in metrics.values())
    assert metrics["ccr_1e-4"] <= metrics["ccr_1e-2"] <= metrics["ccr_1e-1"] <= metrics["accuracy"]


@given(scored)
def test_auroc_is_the_share_of_pairs_in_order(table):
    known, unknown = table[0, table[1] >= 0].astype(float), table[0, table[1] < 0].astype(float)
    assert auroc(known, unknown) == pytest.approx((np.sign(known[:, None] - unknown).mean() + 1) / 2)


@given(st.lists(st.integers(0, 29), min_size=1, unique=True), st.integers(1, 30), st.integers(0, 99))
def test_every_batch_rule_gives_the_budget_in_different_candidates(candidates, budget, seed):
    rng, among, budget = generator(seed), np.array(candidates), min(budget, len(candidates))
    features = rng.integers(2, size=(30, 2)).astype("f4")  # with many duplicates
    batches = [
        highest(features[:, 0], among, budget),
        take_turns(among, rng.integers(3, size=len(among)), budget),
        spread(among, features, budget, rng),
        central(among, features, budget, rng),
        topped_up(among[: seed % 5], rng.permutation(among), budget),
    ]
    for batch in batches:
        assert len(batch) == len(set(batch) & set(candidates)) == budget


@given(st.integers(0, 999), st.integers(1, 18))
def test_finch_s_last_steps_each_join_the_closest_pair(seed, times):
    points = generator(seed).normal(size=(20, 6)).astype("f4")
    groups = [{row} for row in range(20)]
    for _ in range(times):
        sums = unit(np.array([points[list(group)].sum(0) for group in groups]))
        first, second = sorted(divmod((sums @ sums.T - 3 * np.eye(len(groups))).argmax(), len(groups)))
        groups[first] |= groups.pop(second)
    merged = _join_closest(points, nearest(unit(points), unit(points), 2)[1][:, 1].copy(), times)
    assert [set(np.flatnonzero(merged == label)) for label in range(20 - times)] == groups


@given(
    st.lists(st.tuples(st.lists(st.builds(Answer, st.integers(0, 9), st.text(), st.binary(), *STORED)), st.booleans()))
)
def test_the_store_holds_exactly_the_transactions_that_ended(folder, transactions):
    with closing(sqlite3.connect(":memory:")) as database:
        create_tables(database)
        store = Store(folder, database)
        for answers, fails in transactions:
            with suppress(InterruptedError), store.transaction():
                store.record(answers)
                store.note(last=[each.id for each in answers])
                if fails:
                    raise InterruptedError
        kept = [answers for answers, fails in transactions if not fails]
        assert store.answers() == [each for answers in kept for each in answers]
        assert store.facts() == ({"last": [each.id for each in kept[-1]]} if kept else {})


@given(
    st.lists(st.tuples(names, names), max_size=6),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_is_read_back_in_any_dialect(folder, rows, delimiter, encoding, end, quoting):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([["A title"], [], ["id", "label"], *rows, ["", ""]])
    (folder / "table.csv").write_bytes(text.getvalue().encode(encoding))
    table = read_table(folder / "table.csv", ["id"])
    assert list(zip(table.column(["id"]), table.column(["label"]), strict=True)) == rows


@given(names)
def test_no_cell_is_written_as_a_formula(folder, name):
    write_csv(folder / "out.csv", ["id"], [{"id": name}])
    (cell,) = read_table(folder / "out.csv", ["id"]).column(["id"])
    assert cell in (name, f"'{name}") and cell[0] not in "=-"


@given(st.lists(names | st.sampled_from(["no", "NA", "007", "1e3", "null", "~"]), min_size=1, max_size=4))
def test_settings_are_read_back_from_their_yaml(folder, classes):
    settings = Settings(known_classes=classes)
    (folder / "config.yaml").write_text(settings.to_yaml(), encoding="utf-8")
    assert load_settings(folder / "config.yaml", {}).model_dump() == settings.model_dump()


PIECES = [
    *'{}[]<>:,;"\n\t &*-\0',
    "id",
    "label",
    "data",
    "image",
    "annotations",
    "1",
    "a.png",
    "seed",
    "null",
    "\udcff",
]
documents = st.recursive(
    st.none() | st.integers() | st.sampled_from(PIECES[-10:-1]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["data", "image", "annotations", "result", "strategy", "name", "training"]), inner
        )
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("suffix", ["csv", "json", "xml", "zip", "txt", "yaml"])
@given(st.lists(st.sampled_from(PIECES)).map("".join) | documents.map(json.dumps))
def test_any_text_is_read_or_refused_in_one_line(folder, suffix, text):
    (path := folder / f"any.{suffix}").write_bytes(text.encode(errors="surrogateescape"))
    try:
        {"txt": read_list, "yaml": lambda path: load_settings(path, {})}.get(suffix, read_entries)(path)
    except OsalError as error:
        assert "\n" not in str(error)
