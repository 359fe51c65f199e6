import json
import shutil
import sys

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from conftest import QUICK
from PIL import Image
from torchvision import transforms

import osal
from osal.config import layered
from osal.core.recipe import Recipe
from osal.data import readers
from osal.data.images import Resizing
from osal.data.samples import Samples
from osal.models.embedder import BATCH, Description, Embedder
from osal.models.encoder import find_encoder
from osal.project.folder import ProjectFolder
from osal.simulation.keywords import as_text
from osal.simulation.plan import resolve

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("name", "parameters"),
    # The usual counts for CIFAR-10, less the classifier.
    [("resnet18-cifar", 11_173_962 - 5130), ("wrn-28-2", 1_467_610 - 1290), ("wrn-28-2:widen=10", 36_479_194 - 6410)],
)
def test_networks_have_their_published_sizes(name, parameters):
    assert sum(each.numel() for each in find_encoder(name).backbone(3).parameters()) == parameters


@pytest.mark.parametrize("encoder", ["convnet", "resnet18-cifar:width=4", "resnet50-cifar:width=4", "wrn-28-2:widen=1"])
def test_trainable_encoders_learn_from_pixels(encoder, photos, tmp_path):
    options = QUICK | {"training.batch_size": 16, "training.min_steps": 40, "training.lr": 0.02, "image_size": 8}
    result = osal.train(out=tmp_path, data=photos, known=3, encoder=encoder, **options)
    assert result.rounds[0]["accuracy"] > 0.9


def test_a_frozen_encoder_gives_timm_s_embeddings(photos, tiny_timm):
    samples = readers.read(str(photos)).test[:3]
    network = timm.create_model(f"local-dir:{tiny_timm}", pretrained=True, num_classes=0, img_size=32).eval()
    resize = transforms.Resize(32, transforms.InterpolationMode.BICUBIC)
    normalise = transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    prepare = transforms.Compose([resize, transforms.ToTensor(), normalise])
    expected = network(torch.stack([prepare(Image.open(path)) for path in samples.items]))
    exact, quick = (
        find_encoder(name).open(32, 0, CPU) for name in (f"timm:model={tiny_timm}:exact=true", str(tiny_timm))
    )
    torch.testing.assert_close(exact.inputs(samples), expected.detach())
    assert torch.cosine_similarity(quick.inputs(samples), expected).min() > 0.999


def test_the_cache_is_keyed_on_images_weights_and_preprocessing(photos, tiny_timm, tmp_path):
    def embedded(encoder, folder, size):
        preprocessor, batches = find_encoder(str(encoder)).open(size, 0, CPU), []
        preprocessor.network.register_forward_pre_hook(lambda _, inputs: batches.append(len(inputs[0])))
        preprocessor.inputs(readers.read_all(str(folder)))
        return sum(batches)

    folder, other = shutil.copytree(photos / "test/ant", tmp_path / "ant"), shutil.copytree(tiny_timm, tmp_path / "net")
    assert embedded(tiny_timm, folder, 48) == 8
    (folder / "0.png").rename(folder / "moved.png")
    assert embedded(other, folder, 48) == 0
    Image.new("RGB", (16, 16)).save(folder / "1.png")
    assert embedded(other, folder, 48) == 1
    assert embedded(other, folder, 64) == 8
    weights = safetensors.torch.load((other / "model.safetensors").read_bytes())
    safetensors.torch.save_file(weights | {"cls_token": weights["cls_token"] + 1}, other / "model.safetensors")
    assert embedded(other, folder, 48) == 8


def test_an_interrupted_pass_goes_on_where_it_stopped():
    samples, batches = Samples.from_rows(np.arange(100, dtype=np.uint8).reshape(-1, 1, 1), np.zeros(100)), []

    class Doubling(torch.nn.Module):
        def forward(self, pixels):
            batches.append(len(pixels))
            if len(batches) == 3:
                raise KeyboardInterrupt
            return (pixels[:, :, 0, 0] * 510).round()

    embedder = Embedder(Doubling, Description("doubling", "nearest", [0.0], [1.0]), Resizing(1), CPU, exact=True)
    with pytest.raises(KeyboardInterrupt):
        embedder.inputs(samples)
    assert embedder.inputs(samples)[:, 0].tolist() == list(range(0, 200, 2))
    assert sum(batches[3:]) == 100 - 2 * BATCH


def test_a_larger_unlabelled_set_is_brought_to_the_data_s_own_resolution(photos, tiny_timm, tmp_path):
    np.savez(tmp_path / "more.npz", train_images=np.zeros((400, 40, 40, 3), np.uint8))
    options = {"unlabeled": tmp_path / "more.npz", "encoder": tiny_timm, "image_size": 32}
    assert osal.train(out=tmp_path / "run", data=photos, **options).settings.source_size == 16


def resolved(photos, **options):
    return resolve(layered(as_text({"data": photos} | options)), readers.read_all(str(photos)))


@pytest.mark.parametrize(("given", "expected"), [(None, 112), (32, 32), (33, 48), (47, 48)])
def test_a_transformer_s_size_is_a_multiple_of_its_patch(given, expected, photos, tiny_timm, monkeypatch):
    options = {"encoder": tiny_timm, "image_size": given, "aux_encoder": tiny_timm, "aux_image_size": given}
    settings = resolved(photos, **options)
    assert [each.resizing.size for each in Recipe.of(settings).preprocessors] == [expected, expected]
    monkeypatch.setitem(sys.modules, "timm", None)  # a second start does without it
    assert resolved(photos, **options) == settings


@pytest.mark.parametrize("options", [{"img_size": 100}, {"dynamic_img_size": True}])
def test_a_transformer_given_in_python_sees_the_last_row_and_column(options, photos):
    network = torch.nn.Sequential(timm.create_model("test_vit", patch_size=32, num_classes=0, **options))
    settings = resolved(photos, encoder=network, image_size=100)
    pixels = torch.rand(1, 3, 128, 128, requires_grad=True)
    Recipe.of(settings).preprocessor.from_pixels(pixels)[0, 0].backward()
    assert settings.image_size == 128
    assert pixels.grad[0, :, -1, -1].any()


def test_the_default_size_and_a_project_s_are_multiples_too(photos, tiny_timm, tmp_path):
    coarse = shutil.copytree(tiny_timm, tmp_path / "coarse")
    config = json.loads((coarse / "config.json").read_text())
    (coarse / "config.json").write_text(json.dumps(config | {"model_args": {"patch_size": 32}}))
    settings = resolved(photos, encoder=coarse, aux_encoder=coarse)
    assert (settings.image_size, settings.aux_image_size) == (128, 128)
    osal.init(tmp_path / "project", photos / "test/ant", "ant", encoder=coarse)
    assert ProjectFolder(tmp_path / "project").settings.image_size == 128
    assert resolved(photos, encoder="convnet", image_size=33).image_size == 33
