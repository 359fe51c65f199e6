"""The local processes of a comparison."""

import warnings
from concurrent.futures import Future
from unittest.mock import Mock

from osal.simulation.compare import workers


def test_a_restarted_worker_is_not_reported_and_other_warnings_are(monkeypatch, recwarn):
    def submit(*_):
        warnings.warn("A worker was restarted while some jobs were given to the executor", stacklevel=1)
        warnings.warn("something else", stacklevel=1)
        future = Future()
        future.set_result("played")
        return future

    monkeypatch.setattr(workers.loky, "ProcessPoolExecutor", Mock(return_value=Mock(submit=submit)))
    cell = Mock()
    filters = list(warnings.filters)
    assert list(workers.in_local_processes(iter([(cell, None)]), 2)) == [(cell, "played")]
    assert [str(each.message) for each in recwarn] == ["something else"]
    assert warnings.filters == filters
