"""The stimuli-only study that networks see: one image for each trial of the MEG design."""

from pathlib import Path

import numpy as np
from PIL import Image

from brainlayers.characters.design import FEATURES, make_design
from brainlayers.characters.drawing import draw_display
from brainlayers.characters.segments import morph
from brainlayers.characters.settings import CharacterSettings
from brainlayers.core.atomic import atomic_folder
from brainlayers.runtime.progress import progress
from brainlayers.study.files.parts import describe_study
from brainlayers.study.files.stimuli import STIMULI_FILE


def write_characters(name: str, settings: CharacterSettings, out: Path) -> None:
    rng = np.random.default_rng(settings.seed)
    trials = make_design(settings.n_trials, rng)
    trials["stimulus_id"] = [f"trial{number:05}" for number in range(1, len(trials) + 1)]
    trials["stim_file"] = "stimuli/" + trials["stimulus_id"] + ".png"
    trials["object"] = trials["condition"]
    # No image shows the response mapping, so networks get a single one.
    trials["button"] = trials["category"].map({"digit": "left", "letter": "right"})
    with atomic_folder(out) as folder:
        (folder / "stimuli").mkdir()
        for trial in progress(trials.to_dict("records"), "Drawing characters"):
            shift = rng.uniform(-settings.jitter, settings.jitter, 2)
            segments = morph(trial["pair"], trial["contrast"])
            display = draw_display(
                segments, trial["position"], settings.size, settings.crowding, tuple(shift)
            )
            noisy = rng.normal(display, settings.pixel_noise).clip(0, 1)
            Image.fromarray((255 * noisy).round().astype(np.uint8)).save(folder / trial["stim_file"])
        table = trials[["stimulus_id", "stim_file", "object", *FEATURES]].round(6)
        table.to_csv(folder / STIMULI_FILE, sep="\t", index=False)
        describe_study(folder, name, credit="After the stimuli of Gwilliams and King (2017).")
