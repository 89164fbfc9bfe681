"""Writing a simulated study of the MEG paper: raw BIDS, forward models, behaviour, and what was planted."""

from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import mne
import mne_bids
import numpy as np
import pandas as pd

from brainlayers.characters.design import FEATURES, feature_codes, make_design
from brainlayers.characters.observer import behaviour_rows, draw_observer, respond
from brainlayers.core.atomic import atomic_folder
from brainlayers.examples.characters_sim import physics
from brainlayers.examples.characters_sim.codes import dipole_courses, plant_dipoles
from brainlayers.examples.characters_sim.settings import SimulateCharacters
from brainlayers.examples.real.meg_sample import CREDIT, read_raw_cut
from brainlayers.runtime.progress import progress
from brainlayers.runtime.threads import in_threads
from brainlayers.study.files.parts import describe_study

_BLOCKS_PER_RUN = 4
_FLASH = 0.1
# Seconds between stimuli, and of rest at each end of a run.
_INTERVAL, _REST = (1.25, 1.45), 2.0
# Standard deviations: of a subject's delay in seconds, and of the head's place along each axis in metres.
_DELAY, _SEATING, _SHIFT = 0.008, 0.002, 0.002
# Each holds a run in memory, and all write to the study's one table of participants.
_SUBJECTS_AT_ONCE, _WRITING = 2, Lock()


def write_study(name: str, settings: SimulateCharacters, out: Path) -> None:
    shared_rng, *subject_rngs = np.random.default_rng(settings.seed).spawn(1 + settings.n_subjects)
    points = physics.cortex()[0]
    dipoles = plant_dipoles(points, settings.effect_size, shared_rng)
    subjects = [(f"{number:02}", rng) for number, rng in enumerate(subject_rngs, start=1)]
    with atomic_folder(out) as folder, mne.use_log_level("error"):
        helmet = _helmet(settings.rate)

        def simulate(entry: tuple[str, np.random.Generator]) -> tuple[pd.DataFrame, dict[str, object]]:
            subject, rng = entry
            trials = respond(make_design(settings.n_trials, rng), draw_observer(rng), rng)
            trials["random_label"] = rng.permutation(np.resize(["a", "b"], len(trials)))
            return trials, _write_subject(folder, subject, helmet, trials, dipoles, rng)

        starts = progress(range(0, len(subjects), _SUBJECTS_AT_ONCE), "Simulating subjects")
        done = [each for n in starts for each in in_threads(simulate, subjects[n : n + _SUBJECTS_AT_ONCE])]
        responses, facts = [trials for trials, _ in done], [own for _, own in done]
        dipoles[["x_mm", "y_mm", "z_mm"]] = 1000 * points[dipoles["source"]]
        _write_table(behaviour_rows(responses, shared_rng), folder / "behaviour.tsv")
        _write_table(dipoles, folder / "derivatives/truth/dipoles.tsv")
        _write_table(pd.DataFrame(facts), folder / "derivatives/truth/subjects.tsv")
        describe_study(folder, f"{name} (simulated)", simulated=True, credit=f"Sensor geometry: {CREDIT}")


def _helmet(rate: float) -> mne.Info:
    """The sample recording's 306 sensors, head shape and head position, and nothing else of it."""
    with TemporaryDirectory() as scratch:
        real = read_raw_cut(Path(scratch)).pick("meg").info
    info = mne.create_info(real.ch_names, rate, real.get_channel_types())
    for channel, original in zip(info["chs"], real["chs"], strict=True):
        channel.update(loc=original["loc"], coil_type=original["coil_type"])
    shape = [point for point in real["dig"] if point["kind"] != mne.io.constants.FIFF.FIFFV_POINT_EEG]
    info.set_montage(mne.channels.DigMontage(dig=shape))
    info["dev_head_t"] = real["dev_head_t"]
    info["description"] = "Simulated"
    return info


def _write_subject(
    folder: Path,
    subject: str,
    helmet: mne.Info,
    trials: pd.DataFrame,
    dipoles: pd.DataFrame,
    rng: np.random.Generator,
) -> dict[str, object]:
    """Writes the forward model and the runs, and returns what is peculiar to this subject."""
    info = physics.moved(helmet, rng.normal(0, _SEATING, 3))
    forward = physics.forward_model(info)
    path = folder / f"derivatives/freesurfer/sub-{subject}/sub-{subject}-fwd.fif"
    path.parent.mkdir(parents=True)
    # MNE records the working folder, which would make the study differ between clones.
    for record in (forward["info"], forward["src"].info):
        record.pop("working_dir", None)
    mne.write_forward_solution(path, forward)

    moments = physics.unit_moments(info, physics.normal_gain(forward))[dipoles["source"]]
    delay = rng.normal(0, _DELAY)
    bad_channel = info.ch_names[rng.choice(mne.pick_types(info, meg="grad"))]
    codes = feature_codes(trials)
    values = ((codes - codes.mean()) / codes.std()).fillna(0)
    runs = trials.groupby((trials["block"] - 1) // _BLOCKS_PER_RUN)
    shifts = rng.normal(0, _SHIFT, (runs.ngroups, 3))
    # The forward model holds for the mean position, which is where preprocessing takes the runs.
    for number, ((_, run), shift) in enumerate(zip(runs, shifts - shifts.mean(axis=0), strict=True), start=1):
        seated = physics.moved(info, shift)
        gain = physics.normal_gain(physics.forward_model(seated))
        samples = np.round((_REST + rng.uniform(*_INTERVAL, len(run)).cumsum()) * info["sfreq"])
        onsets = samples / info["sfreq"]
        times = np.arange(samples[-1] + _REST * info["sfreq"]) / info["sfreq"]
        courses = dipole_courses(dipoles, values.loc[run.index], onsets + delay, times)
        data = physics.noise(seated, gain, len(times), bad_channel, rng)
        data += gain[:, dipoles["source"]] * moments @ courses
        bids = mne_bids.BIDSPath(subject, task="characters", run=number, datatype="meg", root=folder)
        _write_run(mne.io.RawArray(data, seated), run.assign(onset=onsets, duration=_FLASH), bids)
    return {"subject": f"sub-{subject}", "delay": delay, "bad_channel": bad_channel}


def _write_run(raw: mne.io.RawArray, trials: pd.DataFrame, bids: mne_bids.BIDSPath) -> None:
    raw.orig_format = "single"
    with _WRITING:
        mne_bids.write_raw_bids(raw, bids, format="FIF", allow_preload=True)
    columns = ["onset", "duration", "block", "response_time", *FEATURES, "random_label"]
    _write_table(trials[columns], bids.copy().update(suffix="events", extension=".tsv").fpath)


def _write_table(table: pd.DataFrame, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table.round(5).to_csv(path, sep="\t", index=False, na_rep="n/a")
