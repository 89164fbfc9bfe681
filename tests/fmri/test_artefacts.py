import json

import numpy as np
import pytest
from scipy.signal import find_peaks, welch

from brainlayers.core.errors import InputError
from brainlayers.fmri.preprocess.artefacts import cardiac_phase, cycles_per_minute, find_cycles
from brainlayers.fmri.preprocess.physio import find_physio
from brainlayers.study.files.bids import BidsFile, Listing

RUN = "task-main_run-1"


def test_real_heart_and_breathing_rates(reference):
    folder = reference / "data/physio"
    paths = sorted(folder.glob("sub-01/func/*_physio.tsv.gz"))
    assert len(paths) == 5
    files = Listing(folder, [path.relative_to(folder) for path in folder.rglob("*_physio.*")])
    for path in paths:
        (file,) = find_physio(BidsFile(path.with_name(path.name.replace("physio.tsv", "bold.nii")), files))
        pulse, breathing = file.trace("cardiac"), file.trace("respiratory")
        beats = find_cycles(pulse, file.frequency, "cardiac")
        assert len(beats) == pytest.approx(
            len(find_peaks(pulse, distance=25, prominence=pulse.std())[0]), abs=3
        )
        # The commonest rate is 61 to 64. Brief accelerations put the mean 1 or 2 above it.
        wave = np.cos(cardiac_phase(beats, np.arange(len(pulse)) / file.frequency))
        frequencies, power = welch(wave, file.frequency, nperseg=2048)
        assert 61 <= round(60 * frequencies[np.argmax(power)]) <= 64
        assert cycles_per_minute(find_cycles(breathing, file.frequency, "respiratory")) == pytest.approx(
            19, abs=1
        )


def write_physio(lab, columns, start=-10):
    np.savetxt(lab.path(RUN, "physio.tsv.gz"), np.transpose(columns), delimiter="\t")
    sidecar = {"Columns": ["cardiac", "respiratory"], "SamplingFrequency": 50, "StartTime": start}
    lab.path(RUN, "physio.json").write_text(json.dumps(sidecar))


def noise_percent(bold):
    series = np.asarray(bold.runs("main")[0].series)
    return 100 * np.mean(series.std(axis=0) / series.mean(axis=0))


def test_retroicor_removes_pulse_and_breathing_slice_by_slice(lab):
    def heart(seconds):
        return 2 * np.pi * 1.1 * seconds + 3 * np.sin(seconds / 5)

    def lungs(seconds):
        return 2 * np.pi * 0.3 * seconds + np.sin(seconds / 7)

    slice_times = np.array([0, 3, 1, 4, 2, 5]) / 3
    times, samples = slice_times[:, None] + lab.tr * np.arange(lab.n_volumes), np.arange(-10, 130, 0.02)
    signal = np.sin(heart(times)) + np.cos(2 * heart(times)) / 2 + np.cos(lungs(times) - 1)
    lab.add_run(RUN, "a", signal=signal, SliceTiming=slice_times.tolist())
    write_physio(lab, [np.exp(3 * np.cos(heart(samples))), np.cos(lungs(samples))])

    assert noise_percent(lab.preprocess(retroicor=False)) > 1
    assert noise_percent(lab.preprocess()) < 0.2
    assert lab.bold.table("runs").loc[0, ["heart_rate", "breathing_rate"]].tolist() == pytest.approx(
        [66, 18], abs=0.5
    )


@pytest.mark.parametrize(("n_samples", "cause"), [(7000, "too few cycles"), (3000, "does not cover the run")])
def test_a_useless_trace_is_reported_and_not_used(lab, n_samples, cause):
    lab.add_runs(1)
    write_physio(lab, np.ones((2, n_samples)))
    assert all(cause in note for note in lab.preprocess().attrs["notes"])
    assert len(lab.bold.attrs["notes"]) == 2
    assert lab.bold.table("runs")["heart_rate"].isna().all()


def test_physio_that_does_not_match_its_sidecar_is_refused(lab):
    lab.add_runs(1)
    write_physio(lab, np.ones((3, 100)))
    with pytest.raises(InputError, match="2 gzipped, tab-separated columns"):
        lab.preprocess()
    write_physio(lab, np.ones((2, 100)), start=None)
    with pytest.raises(InputError, match="SamplingFrequency and StartTime"):
        lab.describe()


def test_the_notch_removes_flicker_only_when_asked_and_spares_slower_waves(lab):
    volumes = np.arange(lab.n_volumes)
    lab.add_run(RUN, "a", signal=(-1.0) ** volumes * (1 + volumes / 60) + np.sin(volumes))
    assert noise_percent(lab.preprocess()) > 1.5
    assert noise_percent(lab.preprocess(notch=True)) == pytest.approx(np.sqrt(0.5), abs=0.03)
