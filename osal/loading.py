"""`osal.load`: the classifier of a saved model, a run or a project."""

from pathlib import Path

from osal.core import saving
from osal.core.classifier import OpenSetClassifier
from osal.core.recipe import DetectorLike, EncoderLike, LearnerLike
from osal.errors import OsalError
from osal.project.folder import ProjectFolder
from osal.project.indexing import Indexer
from osal.project.prediction import whole_model
from osal.simulation.finished import load_run
from osal.storage.store import Store
from osal.utils.calls import public


@public
def load(
    path: str | Path,
    *,
    device: str = "auto",
    encoder: EncoderLike | None = None,
    learner: LearnerLike | None = None,
    detector: DetectorLike | None = None,
) -> OpenSetClassifier:
    """Open a model that `save` wrote, a finished run, or a project.

    A model that was made with your own code runs that code again, so load only what you trust. osal finds it where it
    was, or in the cache. On another machine, give it again as `encoder`, `learner` or `detector`.

    Args:
        path: A saved model's file, or the folder of a run or of a project.
        device: "cpu", "cuda", "mps" or another of torch's names. "auto" is the best at hand.
        encoder: The module or the folder that the model was made with. Other weights are refused.
        learner: The class or the file that the model was trained by.
        detector: The class or the file that the model was calibrated with.

    Returns:
        The fitted classifier. It takes arrays, PIL images and paths.

    Example:
        >>> osal.load("album").predict(["photos/IMG_1.jpg"]).shape
        (1,)
    """
    path = Path(path)
    overrides = {"device": device, "encoder": encoder, "learner": learner, "detector": detector}
    if not path.exists():
        raise OsalError(f"there is no model, run or project at {path}")
    if path.is_file():
        predictor, keywords = saving.load(path, overrides)
        return OpenSetClassifier.around(predictor, **keywords)
    with Store.read(path) as store:
        is_run = store.facts()["kind"] == "run"
    if is_run:
        return OpenSetClassifier.around(load_run(path, overrides).predictor)
    indexer = Indexer(ProjectFolder(path, **overrides))
    return OpenSetClassifier.around(whole_model(indexer).predictor)
