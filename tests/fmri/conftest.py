"""A tiny simulated BIDS study, and the fMRI stages run on it in this process."""

import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter
from scipy.stats import gamma

from brainlayers.core.store import write_store
from brainlayers.fmri.beta_store import BetaStore
from brainlayers.fmri.betas.settings import BetaSettings
from brainlayers.fmri.betas.subject import estimate_betas
from brainlayers.fmri.bold_store import BoldStore
from brainlayers.fmri.check import check_study
from brainlayers.fmri.preprocess.runs import describe_runs
from brainlayers.fmri.preprocess.subject import preprocess
from brainlayers.fmri.roi_store import RoiStore, write_rois
from brainlayers.fmri.rois.settings import RoiSettings, RoiStudy
from brainlayers.fmri.rois.subject import define_rois
from brainlayers.fmri.runs.settings import BoldStudy, PreprocessSettings


class Lab:
    shape, affine, tr, n_volumes = (12, 12, 6), np.diag([3.0, 3, 3, 1]), 2.0, 60

    def __init__(self, parent: Path):
        self.folder, self.out = parent / "study", parent / "out"
        self.rng = np.random.default_rng(0)
        self.anatomy = 1000 + 1000 * gaussian_filter(self.rng.standard_normal(self.shape), 1)
        self.active = np.zeros(self.shape, bool)
        self.active[2:6, 2:10, 1:5] = True
        self.betas = {}
        self.times = self.tr * np.arange(self.n_volumes)

    def regressor(self, onset, duration, delay=0.0):
        """By numerical convolution, so independent of the library's; its peak is 1."""
        fine = np.arange(-20, 200, 0.02)
        hrf = gamma.pdf(np.arange(0, 32, 0.02), 6) - gamma.pdf(np.arange(0, 32, 0.02), 16) / 6
        curve = np.convolve((fine >= onset + delay) & (fine < onset + delay + duration), hrf)[: len(fine)]
        return np.interp(self.times, fine, curve / curve.max())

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

    def edit_events(self, change):
        """Pass each run's events through `change`."""
        for path in sorted(self.folder.rglob("*_events.tsv")):
            change(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False, na_rep="n/a")

    def as_fmriprep(self, spaces=("T1w",), folder="derivatives/fmriprep", keep_raw=False, **sidecar):
        """Move the raw images to fMRIPrep's folder, with a motion confound that is a square wave."""
        func = self.folder / folder / "sub-01/func"
        func.mkdir(parents=True, exist_ok=True)
        for raw in list(self.folder.glob("sub-01/func/*_bold.nii")):
            stem = raw.name.removesuffix("_bold.nii")
            for space in spaces:
                shutil.copy(raw, func / f"{stem}_space-{space}_desc-preproc_bold.nii")
                (func / f"{stem}_space-{space}_desc-preproc_bold.json").write_text(json.dumps(sidecar))
                mask = nib.Nifti1Image(np.roll(self.active, 1, axis=0).astype(np.uint8), self.affine)
                mask.to_filename(func / f"{stem}_space-{space}_desc-brain_mask.nii")
            titles = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
            table = pd.DataFrame(0.0, range(self.n_volumes), titles)
            table["trans_x"], table.loc[0, "rot_z"] = table.index // 7 % 2, np.nan
            table.to_csv(func / f"{stem}_desc-confounds_timeseries.tsv", sep="\t", index=False, na_rep="n/a")
            if not keep_raw:
                raw.unlink()
        return func

    def add_mask(self, name, volume, affine=affine, code=2):
        path = self.folder / "rois/sub-01" / f"{name}.nii.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        image = nib.Nifti1Image(volume.astype(np.float32), affine)
        image.set_sform(affine, code)
        image.to_filename(path)
        return path

    def describe(self, **study):
        return describe_runs(self.folder, "sub-01", BoldStudy(**study), PreprocessSettings())

    def check(self, study=None, rois=None, subjects=("sub-01",), **settings):
        study, rois = BoldStudy(**study or {}), RoiStudy(**rois or {})
        stages = PreprocessSettings(), RoiSettings(**settings), BetaSettings()
        check_study(self.folder, subjects, study, rois, *stages)

    def analyse(self, study=None, **settings):
        """The betas of the whole brain, from a plain GLM unless `settings` say otherwise."""
        self.preprocess(study)
        self.define_rois()
        return self.estimate(**{"hrf_delay": 0, "max_components": 0, **settings})

    def error(self, betas):
        """The root mean square difference from the planted betas, in the voxels that respond."""
        patterns = betas.patterns("brain")
        errors = (patterns["responses"] - self.planted(patterns)).values
        return np.sqrt(np.mean(errors[:, self.active.flat[patterns["unit"].values]] ** 2))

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
