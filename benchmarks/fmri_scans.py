"""Raw runs of the fMRI paper's size, simulated in about a second each.

The head, its areas and the physiology are those of `objects_sim`, whose scanner would take an hour here. This
one draws each run at its mean pose, follows the moves within it to first order, and takes all slices at once.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from brainlayers.core.arrays import Array
from brainlayers.examples.objects_sim.head import AREAS, VOXEL_MM, Head, session_motion
from brainlayers.examples.objects_sim.physiology import Physiology
from brainlayers.examples.objects_sim.scanner import BASELINE, haemodynamic_step
from brainlayers.runtime.threads import in_threads

SUBJECT, TR = "sub-01", 1.25
_SHOWN_S, _PAUSES_S = 1.25, (1, 4)
_RUNS_PER_SESSION = 10
_NOISE_PERCENT, _N_SHARED_SOURCES = 0.7, 6
_PHYSIO_HZ = 50
_NUDGE = 0.2  # In mm and degrees, for the image's derivatives.


@dataclass(frozen=True)
class Size:
    exemplars: int
    """Of each of the 8 categories."""
    images: int
    images_per_run: int
    runs: int
    volumes: int
    head: tuple[int, int, int]
    margin: int
    """Voxels of air on either side of the head, along x and y."""

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.head[0] + 2 * self.margin, self.head[1] + 2 * self.margin, self.head[2]


class Scans:
    """One subject. Images are flat, in the order of a NIfTI file."""

    def __init__(self, size: Size, rng: np.random.Generator) -> None:
        self.size, self.head = size, Head.draw(size.head, rng)
        grid = Head(size.grid, self.head.waves, self.head.phases)
        self._affine = grid.affine
        self._positions = grid.positions.reshape(3, *size.grid).reshape(3, -1, order="F")
        white = rng.standard_normal((_N_SHARED_SOURCES + 4, *size.grid), np.float32)
        maps = gaussian_filter(white, 2, mode="wrap", axes=(1, 2, 3)).reshape(len(white), -1, order="F")
        self._noise_maps = maps * (_NOISE_PERCENT / 100 / np.sqrt(_N_SHARED_SOURCES) / maps.std())

    def area(self, name: str, margin: int = 0) -> Array:
        return np.pad(self.head.area(name, margin), [(self.size.margin,) * 2] * 2 + [(0, 0)])

    def write(self, folder: Path, responses: Mapping[str, pd.DataFrame], rng: np.random.Generator) -> Array:
        """Write masks and runs, given each area's stimuli × voxels. Returns the motion, volumes × 6."""
        size, masks = self.size, folder / "rois" / SUBJECT
        masks.mkdir(parents=True)
        for area in AREAS:
            nib.Nifti1Image(self.area(area).astype(np.uint8), self._affine).to_filename(masks / f"{area}.nii")
        (folder / "task-objects_bold.json").write_text(json.dumps({"RepetitionTime": TR}))
        physio = {"Columns": ["cardiac", "respiratory"], "SamplingFrequency": _PHYSIO_HZ, "StartTime": 0}
        (folder / "task-objects_physio.json").write_text(json.dumps(physio))

        sessions = [
            rng.uniform(-1, 1, 6) * (first > 0) + session_motion(_RUNS_PER_SESSION * size.volumes, 0.5, rng)
            for first in range(0, size.runs, _RUNS_PER_SESSION)
        ]
        motion = np.reshape(sessions, (-1, size.volumes, 6))[: size.runs]
        sets = rng.permutation(next(iter(responses.values())).index).reshape(-1, size.images_per_run)
        seeds = rng.spawn(size.runs)

        def write_run(number: int) -> None:
            session = f"ses-{number // _RUNS_PER_SESSION + 1:02}"
            stem = folder / SUBJECT / session / f"func/{SUBJECT}_{session}_task-objects_run-{number + 1:02}"
            stem.parent.mkdir(parents=True, exist_ok=True)
            self._write_run(stem, sets[number % len(sets)], responses, motion[number], seeds[number])

        in_threads(write_run, range(size.runs))
        return motion.reshape(-1, 6)

    def _write_run(
        self,
        stem: Path,
        images: Array,
        responses: Mapping[str, pd.DataFrame],
        motion: Array,
        rng: np.random.Generator,
    ) -> None:
        images, onsets = rng.permutation(images), np.cumsum(_SHOWN_S + rng.uniform(*_PAUSES_S, len(images)))
        events = pd.DataFrame({"onset": onsets, "duration": _SHOWN_S, "stimulus_id": images})
        events.to_csv(f"{stem}_events.tsv", sep="\t", index=False)
        times, body = TR * np.arange(len(motion)), Physiology.draw(TR * len(motion), rng)
        samples = np.arange(0, TR * len(motion), 1 / _PHYSIO_HZ)
        traces = pd.DataFrame(1000 * np.c_[body.pulse(samples), body.chest(samples)]).astype(int)
        traces.to_csv(f"{stem}_physio.tsv.gz", sep="\t", index=False, header=False)

        pose = motion.mean(axis=0)
        still = self._image(pose)
        slopes = [(self._image(pose + d) - self._image(pose - d)) / (2 * _NUDGE) for d in _NUDGE * np.eye(6)]
        drift = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(times)), 2)[:, 1:]
        sources = rng.standard_normal((len(times), _N_SHARED_SOURCES))
        courses = np.c_[
            np.ones(len(times)), motion - pose, sources, drift, body.pulse(times), body.chest(times)
        ]
        volumes = courses.astype(np.float32) @ np.vstack(
            [still, slopes, still * self._noise_maps], dtype="f4"
        )
        since = times[:, None] - onsets
        design = haemodynamic_step(since) - haemodynamic_step(since - _SHOWN_S)
        for area, planted in responses.items():
            voxels, weights = self._sampling(area, pose)
            volumes[:, voxels] += design @ (planted.loc[images].to_numpy() @ weights) * still[voxels] / 100

        counts = np.empty(volumes.shape, np.int16)
        for count, volume in zip(counts, volumes, strict=True):
            volume += _NOISE_PERCENT / 100 * rng.standard_normal(len(volume), np.float32)
            count[:] = BASELINE * np.abs(volume) + 0.5
        bold = nib.Nifti1Image(counts.T.reshape(*self.size.grid, -1, order="F"), self._affine)
        bold.header["pixdim"][4] = TR
        bold.to_filename(f"{stem}_bold.nii")

    def _image(self, pose: Array) -> Array:
        return self.head.brightness(_tissue(self._positions, pose))

    def _sampling(self, area: str, pose: Array) -> tuple[Array, Array]:
        """The voxels near a moved area, and its own voxels × those: weights of sinc interpolation."""
        near = np.flatnonzero(self.area(area, margin=2).ravel(order="F"))
        own = self.head.positions[:, self.head.area(area).ravel()]
        distances = (_tissue(self._positions[:, near], pose)[:, None] - own[..., None]) / VOXEL_MM
        return near, np.sinc(distances.astype(np.float32)).prod(axis=0)


def _tissue(positions: Array, pose: Array) -> Array:
    """Where the tissue now at `positions` (3 × n) lay before the head moved."""
    return Rotation.from_euler("xyz", pose[3:], degrees=True).as_matrix().T @ (positions - pose[:3, None])
