"""The training loop. A step's randomness follows from its number, so resuming changes no weight."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from brainlayers.core.arrays import Array
from brainlayers.core.errors import InputError
from brainlayers.networks.building.train_settings import TrainSettings
from brainlayers.networks.model_store import weights_name
from brainlayers.networks.training.images import LabelledPixels
from brainlayers.runtime.progress import progress
from brainlayers.study.images import MID_GREY

SCORES_FILE = "scores.json"
STATE_FILE = "state.pt"
_SECONDS_BETWEEN_SAVES = 20


def train(
    network: nn.Module,
    images: LabelledPixels,
    held_out: LabelledPixels,
    settings: TrainSettings,
    folder: Path,
) -> None:
    """Train from the state in `folder`, if there is one. Leaves checkpoints there, then `SCORES_FILE`."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.backends.cudnn.deterministic = True
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = _Trainer(network, _optimizer(network, settings), settings, device)
    steps_per_epoch = max(1, len(images.labels) // settings.batch_size)
    n_steps = max(1, round(settings.epochs * steps_per_epoch))
    kept = set(np.linspace(0, n_steps, settings.checkpoints).round().astype(int).tolist())
    first, scores = trainer.resume(folder / STATE_FILE)
    batches = _batches(len(images.labels), steps_per_epoch, first, settings)
    saved_at = time.monotonic()
    for step in progress(range(first, n_steps + 1), "Training"):
        if step in kept or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
            trainer.save(folder / STATE_FILE, step, scores)
            saved_at = time.monotonic()
        if step in kept:
            weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
            save_file(weights, folder / weights_name(step))
            scores.append({"step": step, "epoch": step / steps_per_epoch, **trainer.score(held_out)})
        if step < n_steps:
            trainer.learn(images, next(batches), step, n_steps)
    draft = folder / f"{SCORES_FILE}.partial"
    draft.write_text(json.dumps(scores), encoding="utf-8")
    draft.rename(folder / SCORES_FILE)


def learning_rate(settings: TrainSettings, step: int, n_steps: int) -> float:
    return settings.learning_rate / 10 ** sum(step >= share * n_steps for share in settings.drop_at)


def random_crops(pixels: Array, size: int, mirror: bool, rng: np.random.Generator) -> Array:
    """One size × size window from each of images × height × width × 3."""
    corners = rng.integers(pixels.shape[1] - size + 1, size=(len(pixels), 2))
    crops = np.stack(
        [image[y : y + size, x : x + size] for image, (y, x) in zip(pixels, corners, strict=True)]
    )
    if mirror:
        flipped = rng.random(len(crops)) < 0.5
        crops[flipped] = crops[flipped, :, ::-1]
    return crops


@dataclass(frozen=True)
class _Trainer:
    network: nn.Module
    optimizer: torch.optim.Optimizer
    settings: TrainSettings
    device: torch.device

    def learn(self, images: LabelledPixels, rows: Array, step: int, n_steps: int) -> None:
        rng = np.random.default_rng([self.settings.seed, 1, step])
        torch.manual_seed(int(rng.integers(2**63)))  # For dropout.
        crops = random_crops(images.pixels[rows], self.settings.crop_size, self.settings.mirror, rng)
        self.network.train()
        loss = nn.functional.cross_entropy(self._logits(crops), self._tensor(images.labels[rows]))
        if not loss.isfinite():
            raise InputError(f"Training diverged at step {step}. Lower learning_rate, or raise pixel_scale.")
        self.optimizer.param_groups[0]["lr"] = learning_rate(self.settings, step, n_steps)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    @torch.no_grad()
    def score(self, images: LabelledPixels) -> dict[str, float]:
        """Accuracy and mean cross-entropy, on central crops."""
        self.network.eval()
        margin = (self.settings.image_size - self.settings.crop_size) // 2
        centre = slice(margin, margin + self.settings.crop_size)
        correct, loss = 0.0, 0.0
        for start in range(0, len(images.labels), self.settings.batch_size):
            rows = slice(start, start + self.settings.batch_size)
            logits, labels = (
                self._logits(images.pixels[rows, centre, centre]),
                self._tensor(images.labels[rows]),
            )
            correct += (logits.argmax(1) == labels).sum().item()
            loss += nn.functional.cross_entropy(logits, labels, reduction="sum").item()
        return {"accuracy": correct / len(images.labels), "log_loss": loss / len(images.labels)}

    def save(self, path: Path, step: int, scores: list[dict[str, float]]) -> None:
        state = {"network": self.network.state_dict(), "optimizer": self.optimizer.state_dict()}
        draft = path.with_suffix(".partial")
        torch.save({**state, "step": step, "scores": scores}, draft)
        draft.replace(path)

    def resume(self, path: Path) -> tuple[int, list[dict[str, float]]]:
        """The step to take next, and the scores of the checkpoints before it."""
        if not path.exists():
            return 0, []
        state = torch.load(path, map_location="cpu", weights_only=True)
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        return state["step"], state["scores"]

    def _logits(self, pixels: Array) -> torch.Tensor:
        inputs = self._tensor(pixels).permute(0, 3, 1, 2).float()
        return self.network((inputs - MID_GREY) / self.settings.pixel_scale)

    def _tensor(self, values: Array) -> torch.Tensor:
        return torch.tensor(values, device=self.device)


def _optimizer(network: nn.Module, settings: TrainSettings) -> torch.optim.Optimizer:
    parameters, rate, decay = network.parameters(), settings.learning_rate, settings.weight_decay
    if settings.optimizer == "adam":
        return torch.optim.Adam(parameters, rate, betas=(settings.momentum, 0.999), weight_decay=decay)
    return torch.optim.SGD(parameters, rate, momentum=settings.momentum, weight_decay=decay)


def _batches(n_images: int, steps_per_epoch: int, first: int, settings: TrainSettings) -> Iterator[Array]:
    """The rows of each step from `first` on. Each epoch has its own order."""
    epoch, skipped = divmod(first, steps_per_epoch)
    while True:
        order = np.random.default_rng([settings.seed, 0, epoch]).permutation(n_images)
        for batch in range(skipped, steps_per_epoch):
            yield order[batch * settings.batch_size : (batch + 1) * settings.batch_size]
        epoch, skipped = epoch + 1, 0
