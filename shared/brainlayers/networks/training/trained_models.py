"""From class folders to a model store with checkpoints."""

import json
import shutil
from math import prod
from pathlib import Path

import pandas as pd
from torch import nn

from brainlayers.core.params import user_path
from brainlayers.core.store import StoreWriter
from brainlayers.networks.building.architectures import initialise
from brainlayers.networks.building.paper_models import build_paper_model, paper_title, training_recipe
from brainlayers.networks.building.taps import layer_shapes
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.model_store import Recipe, describe_model, weights_name
from brainlayers.networks.training.class_folders import ClassFolders, find_class_folders
from brainlayers.networks.training.images import decode, fingerprint, hold_out
from brainlayers.networks.training.loop import SCORES_FILE, STATE_FILE, train
from brainlayers.networks.training.runs import is_finished, open_run, run_name
from brainlayers.runtime.limits import require_memory

# In pixels seen × width. Two cores get through about this much in three minutes.
_DEMONSTRATION_WORK = 1.5e8
_IMAGENET_IMAGES = 1_000_000


def write_trained_model(store: StoreWriter, settings: TrainSettings, runs: Path, place: str) -> None:
    """Train, or resume or reuse the equal run under `runs`. `place` names the settings in errors."""
    folders = hold_out(find_class_folders(user_path(settings.images)), settings.held_out, settings.seed)
    recipe = training_recipe(settings, len(folders.classes))
    network = build_paper_model(recipe)
    _check(network, recipe, settings, place)
    with open_run(runs, run_name(settings, fingerprint(folders))) as run:
        pixels = run / "pixels.uint8"
        if not is_finished(run):
            initialise(network, settings.initialisation, settings.seed)
            train(network, *decode(folders, settings.image_size, pixels), settings, run)
        for spent in (pixels, run / STATE_FILE):
            spent.unlink(missing_ok=True)
        scores = pd.DataFrame(json.loads((run / SCORES_FILE).read_text(encoding="utf-8")))
        for name in map(weights_name, scores["step"]):
            shutil.copyfile(run / name, store.file(name))
    store.write_table("checkpoints", scores)
    store.attrs.update(classes=folders.classes, n_train=len(folders.train), n_held_out=len(folders.test))
    description = _describe(recipe, settings, folders, scores["accuracy"].iloc[-1])
    describe_model(store, recipe, description, scores["step"].iloc[-1])


def _check(network: nn.Module, recipe: Recipe, settings: TrainSettings, place: str) -> None:
    layer_shapes(network, recipe, place)
    stages = recipe.model_copy(update={"layers": [name for name, _ in network.named_children()]})
    responses = sum(map(prod, layer_shapes(network, stages, place).values())) * settings.batch_size
    weights = sum(parameter.numel() for parameter in network.parameters())
    # Gradients, the optimizer's state and intermediate results make about four floats of each.
    require_memory(16 * (responses + weights), f"{place}: training", "Lower batch_size, width or crop_size.")


def _describe(recipe: Recipe, settings: TrainSettings, folders: ClassFolders, accuracy: float) -> str:
    n_images = len(folders.train)
    facts = (
        f"{paper_title(recipe)}, trained on {n_images:,} images of {len(folders.classes)} classes to "
        f"{accuracy:.0%} held-out accuracy"
    )
    if settings.architecture != "ventral" or n_images >= _IMAGENET_IMAGES:
        return facts
    work = settings.epochs * n_images * settings.crop_size**2 * settings.width
    kind = "a two-minute demonstration, " if work < _DEMONSTRATION_WORK else ""
    return f"{facts}: {kind}not the paper's ImageNet network"
