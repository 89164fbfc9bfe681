"""One subject's MEG or EEG, from the study folder to a store of epochs."""

from pathlib import Path

import mne
import pandas as pd

from brainlayers.core.store import write_store
from brainlayers.meg.epoch_store import INFO_FILE, KIND, write_epochs
from brainlayers.meg.events import split_columns
from brainlayers.meg.raw_epochs import epoch_runs, open_runs
from brainlayers.meg.ready_epochs import open_epochs, read_epochs
from brainlayers.meg.recordings import channel_types, epochs_file
from brainlayers.meg.settings import MegStudy, PreprocessMeg
from brainlayers.study.parts import Part


def read_trials(folder: Path, subject: str, study: MegStudy) -> pd.DataFrame:
    """The trials of all runs, from headers and tables alone. Raises every problem that those show."""
    with mne.use_log_level("error"):
        if path := epochs_file(folder, subject, study):
            return open_epochs(path, folder, study)[1]
        return pd.concat(
            [each.events.trials for each in open_runs(folder, subject, study)], ignore_index=True
        )


def preprocess(part: Part, study: MegStudy, settings: PreprocessMeg, out: Path) -> None:
    with mne.use_log_level("error"):
        if path := epochs_file(part.folder, part.subject, study):
            found = read_epochs(path, part.folder, study)
        else:
            found = epoch_runs(open_runs(part.folder, part.subject, study), settings)
        info = _shareable(found.info, found.epochs["stimulus"]["sensor"].values.tolist())
        with write_store(out, KIND, [part], {"preprocess_meg": settings, "meg": study}) as store:
            write_epochs(store, part.subject, found.epochs, *split_columns(found.trials), found.quality)
            mne.io.write_info(store.file(INFO_FILE), info)


def _shareable(info: mne.Info, sensors: list[str]) -> mne.Info:
    """What a forward model needs, with no name or date of the participant: stores get pushed to remotes."""
    references = [name for name, kind in channel_types(info).items() if kind == "ref_meg"]
    info = mne.pick_info(info, [info.ch_names.index(name) for name in sensors + references])
    info["bads"] = []
    info.set_meas_date(None)
    return mne.io.anonymize_info(info)
