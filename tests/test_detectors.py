from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import QUICK
from pytorch_ood import detector as theirs
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from torch import nn

import osal
from osal import OsalError, registry
from osal.detectors.godin import STEPS
from osal.detectors.react import activation_ceiling
from osal.evaluation.metrics import auroc
from osal.simulation.finished import load_run


@pytest.fixture(scope="module")
def trained(photos, tiny_timm, tmp_path_factory):
    """For a learner and a kind of encoder: the classifier, and what it makes of the test set."""
    made = {}

    def get(learner="plain", frozen=True):
        if (learner, frozen) not in made:
            folder = tmp_path_factory.mktemp("model")
            encoding = {"encoder": tiny_timm, "image_size": 32, "neck": 64} if frozen else {"encoder": "convnet"}
            osal.train(out=folder, data=photos, known=3, learner=learner, **encoding, **QUICK)
            run = load_run(folder, {"device": "cpu"})
            made[learner, frozen] = run.predictor, run.predictor.activations(run.split().test)
        return made[learner, frozen]

    return get


def scores(name, classifier, seen):
    return classifier.recipe.method("detector", name).fit(classifier.training)(seen)


class WholeNetwork(nn.Module):
    """From pixels between 0 and 1 to logits, for references that know nothing of osal."""

    def __init__(self, seen):
        super().__init__()
        self.model, self.preprocessor = seen.model, seen.images()[0]

    def forward(self, pixels):
        return self.model(self.preprocessor.from_pixels(pixels))


def as_maps(features):
    return features[:, :, None, None]


@pytest.mark.parametrize(
    "name",
    ["msp", "maxlogit", "energy", "energy:temperature=7", "react", "dice", "dice-react", "ash-p", "ash-b", "ash-s"],
)
def test_agrees_with_pytorch_ood(name, trained):
    classifier, seen = trained()
    known, labels, head = classifier.training.features, torch.tensor(classifier.training.labels), seen.model.classifier
    map_head = nn.Sequential(nn.Flatten(), head)
    react = theirs.ReAct(None, map_head, percentile=0.9).fit_feature_maps(as_maps(known), labels)

    def dice(share, features):
        return theirs.DICE(None, head.weight, head.bias, share).fit_features(known, labels).predict_features(features)

    references = {
        "msp": lambda: theirs.MaxSoftmax(None).predict_logits(seen.logits),
        "maxlogit": lambda: theirs.MaxLogit(None).predict_logits(seen.logits),
        "energy": lambda: theirs.EnergyBased(None).predict_logits(seen.logits),
        "energy:temperature=7": lambda: theirs.EnergyBased(None, t=7).predict_logits(seen.logits),
        "react": lambda: react.predict_feature_maps(as_maps(seen.features)),
        "dice": lambda: dice(0.9, seen.features),
        "dice-react": lambda: dice(0.15, seen.features.clamp(max=react.threshold)),
    }
    reference = references.get(
        name, lambda: theirs.ASH(None, map_head, name, 0.9).predict_feature_maps(as_maps(seen.features))
    )
    before = seen.features.clone()
    np.testing.assert_allclose(scores(name, classifier, seen), -reference(), rtol=1e-4, atol=1e-5)
    assert torch.equal(seen.features, before)


@pytest.mark.parametrize("frozen", [True, False])
def test_odin_agrees_with_pytorch_ood_through_the_encoder(frozen, trained):
    classifier, seen = trained(frozen=frozen)
    pixels = seen.images()[0].pixels(seen.images()[1]) / 255
    expected = -theirs.ODIN(WholeNetwork(seen), eps=0.004, temperature=10).predict(pixels)
    ours = scores("odin:temperature=10:step=0.004", classifier, seen)
    np.testing.assert_allclose(ours, expected, atol=2e-5)
    assert (ours - scores("odin:temperature=10:step=0", classifier, seen)).min() > 1e-4


@pytest.mark.parametrize("score", ["h", "g"])
def test_godin_steps_up_its_own_score_by_the_step_that_suits_the_knowns(score, trained):
    classifier, seen = trained("godin")
    head = seen.model.classifier

    def value(pixels):
        features = seen.model.features(seen.images()[0].from_pixels(pixels))
        cosines = torch.cosine_similarity(features[:, None], head.classes.weight, dim=2)
        return cosines.amax(1) if score == "h" else head.gate(features)[:, 0]

    def stepped(samples, step):
        pixels = (seen.images()[0].pixels(samples) / 255).requires_grad_()
        value(pixels).sum().backward()
        return value(pixels + step * pixels.grad.sign()).detach()

    best = max(STEPS, key=lambda step: stepped(classifier.training.images()[1][:64], step).mean())
    np.testing.assert_allclose(
        scores(f"godin:score={score}", classifier, seen), stepped(seen.images()[1], best), atol=1e-3
    )


def test_proser_s_margin_by_hand(trained):
    classifier, seen = trained("proser")
    dummies = seen.model.heads["dummies"]
    best_dummy = (seen.features.numpy() @ dummies.weight.numpy().T + dummies.bias.numpy()).max(1)
    np.testing.assert_allclose(scores("proser", classifier, seen), seen.logits.numpy().max(1) - best_dummy, atol=1e-5)


def test_one_vs_all_score_by_hand(trained):
    classifier, seen = trained("ova")
    r = seen.model.heads["ova"](seen.features).double().view(-1, 2, 3).softmax(1)[:, 1].numpy()
    r = r[np.arange(len(r)), seen.predictions]
    np.testing.assert_allclose(scores("ova", classifier, seen), np.log(r / (1 - r)), atol=1e-4)


def test_the_adapter_s_knn_by_hand(trained):
    classifier, seen = trained()
    distances = np.sqrt(2 * cdist(seen.features, classifier.training.features, "cosine"))
    np.testing.assert_allclose(scores("knn:k=3", classifier, seen), -np.sort(distances)[:, 2], atol=1e-4)


def test_the_adapter_passes_options_on(trained):
    classifier, seen = trained()
    expected = 2 * logsumexp(seen.logits.numpy() / 2, axis=1)
    np.testing.assert_allclose(scores("pytorch-ood:method=EnergyBased:t=2", classifier, seen), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "knn",
        "mahalanobis",
        "mahalanobis-relative",
        "vim",
        *(f"pytorch-ood:method={name}" for name in ("GEN", "fDBD", "NNGuide", "SHE", "KLMatching", "VRA")),
    ],
)
def test_adapted_detectors_score_knowns_higher(name, trained):
    classifier, seen = trained()
    found, is_known = scores(name, classifier, seen), seen.images()[1].labels >= 0
    assert auroc(found[is_known], found[~is_known]) > 0.7


@pytest.mark.parametrize(
    ("name", "learner", "message"),
    [
        ("proser", "plain", "--learner proser"),
        ("ova", "plain", "--learner ova"),
        ("godin", "plain", "--learner godin"),
        ("dice", "godin", "a linear classifier"),
        ("vim", "godin", "a linear classifier"),
        ("pytorch-ood:method=Gram", "plain", "needs more of a network"),
        ("pytorch-ood:method=GEM", "plain", "did you mean"),
        ("pytorch-ood:method=GEN:gama=1", "plain", "did you mean 'gamma'"),
    ],
)
def test_a_detector_that_cannot_work_says_why(name, learner, message, trained):
    with pytest.raises(OsalError, match=message):
        trained(learner)[0].recipe.method("detector", name)


@pytest.mark.parametrize("name", ["react", "dice", "dice-react", "ash-p", "ash-b", "ash-s", "pytorch-ood:method=SCALE"])
def test_detectors_of_activations_refuse_signed_features(name, embeddings, tmp_path):
    with pytest.raises(OsalError, match="needs a ReLU layer"):
        osal.train(out=tmp_path, data=embeddings, detector=name)


def test_sparse_or_empty_activations_give_real_scores(trained):
    assert activation_ceiling(torch.tensor([0.0] * 97 + [1, 2, 3]), 50) == 2
    _, seen = trained()
    empty = replace(seen, features=torch.zeros_like(seen.features))
    assert registry.create("detector", "ash-s:percentile=100").score(empty).isfinite().all()
