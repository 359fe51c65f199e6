"""`osal init` and `osal embed`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from osal.config import comma_separated, load_settings
from osal.data import readers
from osal.data.images import thumbnail_size
from osal.errors import OsalError
from osal.models.encoder import Frozen, find_encoder
from osal.project.class_names import valid_classes
from osal.project.folder import Project, whereabouts
from osal.project.importing import import_answers
from osal.project.indexing import Indexer
from osal.project.status import Status, inventory
from osal.registry import Need
from osal.simulation.objects import named
from osal.simulation.setup import Setup, check_names, resolve
from osal.storage.database import CATALOGUE, DATABASE
from osal.storage.store import Store, require_vacant

SETTINGS = {
    *("data", "encoder", "image_size", "bit_depth"),
    *("strategy", "learner", "neck", "training", "detector", "seed", "device"),
}


def init(
    project: str | Path,
    data: Any,
    classes: str | Sequence[str],
    *,
    examples: str | Path | None = None,
    labels: str | Path | None = None,
    created: Callable[[], None] = lambda: None,
    **options: Any,
) -> Status:
    """Start a project and embed its images. Labelling can begin once `created` is called.

    `examples` is a folder for each class, and `labels` a file that `import_answers` reads. The same call again
    finishes what an interrupted one left.
    """
    folder, names = Path(project), valid_classes(comma_separated(classes))
    if stray := [key for key in options if key.partition(".")[0] not in SETTINGS]:
        raise OsalError(f"a project has no setting {stray[0]!r}; choose from {', '.join(sorted(SETTINGS))}")
    settings = load_settings(None, named(options | {"data": data}), learner="selftrain")
    check_names(settings)
    if not (is_again := (folder / DATABASE).exists()):
        require_vacant(folder)
    samples = readers.read_all(settings.data)
    encoder = find_encoder(name := settings.encoder or ("embeddings" if samples.embedded else "dinov2"))
    if not isinstance(encoder, Frozen):
        raise OsalError(f"a project needs a pretrained encoder, and {name} learns from pixels")
    size = settings.image_size or encoder.default_size(0 if samples.embedded else thumbnail_size(samples.items))
    # No source size: the encoder sees the whole frame.
    setup = Setup.of(
        resolve(settings.model_copy(update={"encoder": name, "image_size": size, "source_size": 0}), samples)
    )
    setup.method("strategy", setup.settings.strategy)
    if Need.PIXELS in setup.detector.requirements():
        raise OsalError(f"a project's detector works on embeddings alone, and {settings.detector} needs pixels")
    facts = {"kind": "project", "classes": names, "settings": setup.settings.model_dump()}
    facts |= {"source": whereabouts(settings.data, folder), "encoder_weights": setup.open_preprocessor().weights_digest}
    with Store.open(folder) if is_again and _began_with(folder, facts) else Store.create(folder, facts):
        try:
            for given in filter(None, (examples, labels)):
                import_answers(folder, given, device=settings.device)
        except (OsalError, OSError):  # so that the mended command can be given again
            for database in () if is_again else (DATABASE, CATALOGUE):
                (folder / database).unlink(missing_ok=True)
            raise
    created()
    return embed(folder, device=settings.device)


def _began_with(folder: Path, facts: Mapping[str, Any]) -> bool:
    with Store.read(folder) as store:
        stored = store.facts()
    return all(stored.get(name) == value for name, value in facts.items())


def embed(project: str | Path, *, device: str = "auto") -> Status:
    """Embed every image that the project has not taken in yet."""
    opened = Project(project, device)
    opened.require_source()
    Indexer(opened).finish()
    return inventory(opened, 0)
