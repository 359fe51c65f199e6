"""`osal init` and `osal embed`."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from osal.config import Settings, comma_separated, load_settings
from osal.core.batches import FOR_PEOPLE, Selector
from osal.core.recipe import Recipe
from osal.data import readers
from osal.data.images import thumbnail_size
from osal.errors import OsalError
from osal.models.encoder import Frozen, find_encoder
from osal.project.class_names import valid_classes
from osal.project.folder import ProjectFolder, whereabouts
from osal.project.imports.importing import import_answers
from osal.project.indexing import Indexer
from osal.project.status import Status, inventory
from osal.registry import Need
from osal.simulation.keywords import BatchKeywords, ModelKeywords, as_text
from osal.simulation.plan import check_names, resolve
from osal.storage.database import CATALOGUE, DATABASE
from osal.storage.migrations import FORMAT_1_SETTINGS
from osal.storage.store import Store, require_vacant
from osal.utils.calls import public

DEFAULTS = {"learner": "selftrain", "threshold": "f1", **FOR_PEOPLE}


class ProjectKeywords(BatchKeywords, ModelKeywords, total=False):
    """The settings that `init` takes."""


@public
def init(
    project: str | Path,
    data: Any,
    classes: str | Sequence[str],
    *,
    examples: str | Path | None = None,
    labels: str | Path | None = None,
    created: Callable[[], None] = lambda: None,
    **options: Unpack[ProjectKeywords],
) -> Status:
    """Start a project and embed its images. Labelling can begin once `created` is called.

    The same call again finishes what an interrupted one left.

    Args:
        project: A new folder.
        data: A folder of images at any depth, or another source.
        classes: The names of the wanted classes.
        examples: A folder with a folder of examples for each class.
        labels: A file that `import_answers` reads.
        created: Called when the project exists, before its images are embedded.
        **options: The settings.

    Returns:
        The counts of images and answers, and the files that are unreadable.

    Example:
        >>> osal.init("new-album", "photos", ["church", "golf"]).images
        90
    """
    folder = Path(project)
    names = valid_classes(comma_separated(classes))
    allowed = ProjectKeywords.__annotations__
    for name in options:
        if name.partition(".")[0] not in allowed:
            raise OsalError(f"a project has no setting {name!r}; choose from {', '.join(sorted(allowed))}")
    settings = load_settings(None, as_text({**options, "data": data}), **DEFAULTS)
    check_names(settings)
    is_again = (folder / DATABASE).exists()
    if not is_again:
        require_vacant(folder)
    settings = _resolved(settings)
    recipe = Recipe.of(settings)
    Selector.of(recipe, settings)
    if Need.PIXELS in recipe.detector.requirements():
        raise OsalError(f"a project's detector works on embeddings alone, and {settings.detector} needs pixels")
    facts = {
        "kind": "project",
        "classes": names,
        "settings": settings.model_dump(),
        "source": whereabouts(settings.data, folder),
        "encoder_weights": recipe.preprocessor.weights_digest,
    }
    with Store.open(folder) if is_again and _began_with(folder, facts) else Store.create(folder, facts):
        try:
            for file in filter(None, (examples, labels)):
                _import_first(folder, file, settings.device)
        except (OsalError, OSError):  # so that the mended command can be given again
            if not is_again:
                (folder / DATABASE).unlink(missing_ok=True)
                (folder / CATALOGUE).unlink(missing_ok=True)
            raise
    created()
    return embed(folder, device=settings.device)


def _resolved(settings: Settings) -> Settings:
    samples = readers.read_all(settings.data)
    name = settings.encoder or ("embeddings" if samples.embedded else "dinov2")
    encoder = find_encoder(name)
    if not isinstance(encoder, Frozen):
        raise OsalError(f"a project needs a pretrained encoder, and {name} learns from pixels")
    size = settings.image_size or encoder.default_size(0 if samples.embedded else thumbnail_size(samples.items))
    # No source size: the encoder sees the whole frame.
    return resolve(settings.model_copy(update={"encoder": name, "image_size": size, "source_size": 0}), samples)


def _import_first(folder: Path, file: str | Path, device: str) -> None:
    try:
        import_answers(folder, file, device=device)
    except OsalError as error:
        if " --" not in str(error):
            raise
        raise OsalError(f"{error}. Those are options of `osal import`, so start the project without the file") from None


def _began_with(folder: Path, facts: Mapping[str, Any]) -> bool:
    with Store.read(folder) as store:
        stored = store.facts()
    if stored.get("kind") != "project":
        return False
    stored["settings"] = Settings.parse(stored["settings"]).model_dump()  # with the settings that are new since
    if FORMAT_1_SETTINGS.items() <= stored["settings"].items():  # an earlier release began it
        facts = {**facts, "settings": facts["settings"] | FORMAT_1_SETTINGS}
    return all(stored.get(name) == value for name, value in facts.items())


@public
def embed(project: str | Path, *, device: str = "auto") -> Status:
    """Embed every image that the project has not taken in yet.

    Args:
        project: The project's folder.
        device: Where to compute.

    Returns:
        The counts of images and answers, and the files that are unreadable.

    Example:
        >>> osal.embed("album").waiting
        0
    """
    opened = ProjectFolder(project, device)
    opened.require_source()
    indexer = Indexer(opened)
    indexer.finish()
    return inventory(indexer, 0)
