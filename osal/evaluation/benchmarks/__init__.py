"""Benchmarks: a known test set, and other sets that are each joined with it."""

from pathlib import Path

from osal.config import Settings
from osal.errors import OsalError
from osal.evaluation.benchmarks.base import Benchmark, Classes
from osal.evaluation.benchmarks.glyphs import glyph_benchmark
from osal.evaluation.benchmarks.lists import read_lists
from osal.evaluation.benchmarks.mapped import read_mapped

__all__ = ["Benchmark", "Classes", "locate_benchmark", "read_benchmark"]


def read_benchmark(source: str | Path, classes: Classes) -> Benchmark:
    """Read and check a whole benchmark, so that nothing is found wrong once scoring has begun."""
    path = Path(source)
    if source == "glyphs":
        return glyph_benchmark(classes).for_known(classes)
    if path.is_dir():
        return read_lists(path.absolute(), classes).for_known(classes)
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        return read_mapped(path, classes).for_known(classes)
    raise OsalError(f"no benchmark at {source}: expected a folder of test_NAME.txt lists, or a .yaml file")


def locate_benchmark(settings: Settings) -> str | None:
    """The benchmark that ends a run. The glyphs bring their own, unless the run is for tuning."""
    if settings.benchmark is None:
        return "glyphs" if (settings.data, settings.eval) == ("glyphs", "test") else None
    return settings.benchmark if settings.benchmark in ("glyphs", "none") else str(Path(settings.benchmark).absolute())
