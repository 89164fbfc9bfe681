import numpy as np
import pytest
from PIL import Image

from brainlayers.core.store import write_store
from brainlayers.networks.model_settings import ModelSettings
from brainlayers.networks.model_store import KIND, ModelStore
from brainlayers.networks.models import load_network
from brainlayers.networks.named_models import create_model
from brainlayers.networks.saving import write_model


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    """Class folders of noisy stripes, `across` and `down`, 20 images each."""
    folder, rng = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for label in ("across", "down"):
        (folder / label).mkdir()
        for number in range(20):
            pixels = 128 + 60 * np.sin(np.arange(44) + rng.uniform(0, 7)) + rng.normal(0, 15, (44, 44))
            pixels = pixels.T if label == "across" else pixels
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / label / f"img{number}.png")
    return folder


@pytest.fixture
def pictures(stripes):
    return sorted(stripes.glob("*/img1?.png"))[7:12]


@pytest.fixture
def named_network(tmp_path):
    """named_network("resnet18", layers=[...]) goes through a model store, untrained unless told."""

    def make(architecture, **settings):
        settings = ModelSettings(architecture=architecture, **{"pretrained": False, **settings})
        with write_store(tmp_path / "net.zarr", KIND) as store:
            write_model(store, *create_model(settings, "models.net"), "models.net")
        return load_network(ModelStore(tmp_path / "net.zarr"))

    return make
