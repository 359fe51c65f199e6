"""Work on a Dask scheduler, which hands a dead worker's share to another."""

import threading
from functools import lru_cache
from typing import Any

from osal.config import Settings
from osal.conventions import Array
from osal.core.recipe import Recipe
from osal.data.samples import Samples
from osal.errors import OsalError, first_line, needs_extra
from osal.models.embedder import STEP, Embedder
from osal.models.encoder import Preprocessor
from osal.simulation.compare.cell import Cell, Played, play
from osal.simulation.compare.workers import Outcomes, Work
from osal.simulation.plan import Plan
from osal.utils.blocks import blocks
from osal.utils.progress import track

# Thread counts are set for a whole process, so a worker with several threads must take its work in turn.
_busy = threading.Lock()


def play_all(work: Work, address: str) -> Outcomes:
    """Run the cells on the scheduler's workers, and yield each outcome as it comes."""
    with _connect(address) as client:
        from distributed import as_completed

        futures = {client.submit(_play, cell, checkpoint, pure=False): cell for cell, checkpoint in work}
        for future in as_completed(futures, loop=client.loop):
            try:
                yield futures[future], future.result()
            except Exception as error:  # it killed several workers, or they cannot import osal
                yield futures[future], first_line(error)


def embed(plan: Plan, address: str) -> None:
    """Workers embed what the cache here lacks, in the steps that one process would take. Every cache gets it all."""
    settings = plan.settings.model_dump_json()
    with _connect(address) as client:
        for position, samples in plan.to_embed():
            embedder = plan.preprocessors[position]
            assert isinstance(embedder, Embedder)
            cache = embedder.cache
            steps = blocks(len(samples), STEP)
            futures = {}
            for step in steps:
                digests = samples.digests[step]
                if cache.get(digests).keys() != set(digests):
                    arguments = settings, position, samples[step], embedder.cache_name
                    futures[step.start] = client.submit(_embed, *arguments, pure=False)
            for step in track(steps, f"Embedding {len(samples):,} images"):
                future = futures.pop(step.start, None)
                try:
                    vectors = cache.get(samples.digests[step]) if future is None else future.result()
                except Exception as error:  # whatever a worker raises
                    raise OsalError(f"a worker could not embed: {first_line(error)}") from None
                cache.put(vectors)
                client.run(cache.put, vectors, on_error="ignore")


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise needs_extra("--scheduler", "dask") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OsalError(f"cannot reach the Dask scheduler at {address}: {first_line(error)}") from None


def _play(cell: Cell, checkpoint: bytes | None) -> Played | str:
    with _busy:
        return play(cell, checkpoint)


def _embed(settings: str, position: int, samples: Samples, cache_name: str) -> dict[bytes, Array]:
    with _busy:
        embedder = _preprocessors(settings, cache_name)[position]
        if not isinstance(embedder, Embedder) or embedder.cache_name != cache_name:
            raise OsalError("its encoder is not the one that the comparison started with")
        return dict(zip(samples.digests, embedder.inputs(samples).numpy(), strict=True))


@lru_cache(1)
def _preprocessors(settings: str, cache_name: str) -> list[Preprocessor]:
    return Recipe.of(Settings.model_validate_json(settings)).preprocessors
