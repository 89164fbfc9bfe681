"""A tiny simulated BIDS study, and the fMRI stages run on it in this process."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import gamma

from brainlayers.core.store import write_store
from brainlayers.fmri.beta_settings import BetaSettings
from brainlayers.fmri.beta_store import BetaStore
from brainlayers.fmri.betas import estimate_betas
from brainlayers.fmri.bold_settings import BoldStudy, PreprocessSettings
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.fmri.preprocess import preprocess
from brainlayers.fmri.roi_settings import RoiSettings, RoiStudy
from brainlayers.fmri.roi_store import RoiStore, write_rois
from brainlayers.fmri.rois import define_rois
from brainlayers.fmri.runs import describe_runs


class Lab:
    shape, affine, tr, n_volumes = (12, 12, 6), np.diag([3.0, 3, 3, 1]), 2.0, 60

    def __init__(self, parent: Path):
        self.folder, self.out = parent / "study", parent / "out"
        self.rng = np.random.default_rng(0)
        self.anatomy = 1000 + 1000 * gaussian_filter(self.rng.standard_normal(self.shape), 1)
        self.active = np.zeros(self.shape, bool)
        self.active[2:6, 2:10, 1:5] = True
        self.betas = {}

    def regressor(self, onset, duration, delay=0.0):
        """By numerical convolution, so independent of the library's; its peak is 1."""
        fine = np.arange(-20, 200, 0.02)
        hrf = gamma.pdf(np.arange(0, 32, 0.02), 6) - gamma.pdf(np.arange(0, 32, 0.02), 16) / 6
        curve = np.convolve((fine >= onset + delay) & (fine < onset + delay + duration), hrf)[: len(fine)]
        return np.interp(self.tr * np.arange(self.n_volumes), fine, curve / curve.max())

    def add_run(self, name, stimuli="abcd", *, noise=0.1, delay=0.0, signal=0.0, edit=None, **sidecar):
        """Write sub-01_<name>, in which each letter is shown once. Noise and signal are in percent."""
        onsets = 3.1 + 90 / max(len(stimuli), 1) * np.arange(len(stimuli))
        events = pd.DataFrame(
            {"onset": onsets, "duration": 2.0, "trial_type": self.rng.permutation(list(stimuli))}
        )
        percent = signal + noise * self.rng.standard_normal((*self.shape, self.n_volumes))
        for onset, duration, stimulus in events.itertuples(index=False):
            beta = self.betas.setdefault(stimulus, self.active * self.rng.normal(1, 1, self.shape))
            percent += beta[..., None] * self.regressor(onset, duration, delay)
        data = (self.anatomy[..., None] * (1 + percent / 100)).astype(np.float32)
        if edit:
            edit(data)
        image = nib.Nifti1Image(data, self.affine)
        image.header.set_zooms((3, 3, 3, self.tr))
        image.to_filename(self.path(name, "bold.nii"))
        self.path(name, "bold.json").write_text(json.dumps({"RepetitionTime": self.tr, **sidecar}))
        events.to_csv(self.path(name, "events.tsv"), sep="\t", index=False)

    def add_runs(self, count, stimuli="abcd", **options):
        for run in range(1, count + 1):
            self.add_run(f"task-main_run-{run}", stimuli, **options)

    def path(self, name, ending):
        session = name.split("_")[0] if name.startswith("ses-") else ""
        folder = self.folder / "sub-01" / session / "func"
        folder.mkdir(parents=True, exist_ok=True)
        return folder / f"sub-01_{name}_{ending}"

    def add_mask(self, name, volume, affine=affine):
        path = self.folder / "rois/sub-01" / f"{name}.nii.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.Nifti1Image(volume.astype(np.float32), affine).to_filename(path)
        return path

    def describe(self, **study):
        return describe_runs(self.folder, "sub-01", BoldStudy(**study), PreprocessSettings())

    def preprocess(self, study=None, **settings):
        settings = PreprocessSettings(**{"motion_correction": False, **settings})
        runs = describe_runs(self.folder, "sub-01", BoldStudy(**study or {}), settings)
        with write_store(self.out / "bold", "bold", [], {"preprocess_fmri": settings}) as store:
            store.attrs["subject"] = "sub-01"
            preprocess(runs, settings, store)
        self.bold = BoldStore(self.out / "bold")
        return self.bold

    def define_rois(self, study=None, **settings):
        settings = RoiSettings(**settings)
        rois = define_rois(self.bold, self.folder, RoiStudy(**study or {}), settings)
        with write_store(self.out / "rois", "rois", [], {"define_rois": settings}) as store:
            write_rois(store, rois, self.bold.grid)
        self.rois = RoiStore(self.out / "rois")
        return self.rois

    def estimate(self, **settings):
        settings = BetaSettings(**settings)
        with write_store(self.out / "betas", "betas", [], {"estimate_betas": settings}) as store:
            estimate_betas(self.bold, self.rois.masks, settings, store)
        return BetaStore(self.out / "betas")

    def planted(self, patterns):
        return np.array(
            [self.betas[name].flat[patterns["unit"].values] for name in patterns["stimulus"].values]
        )


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def other_lab(tmp_path):
    return Lab(tmp_path / "other")
