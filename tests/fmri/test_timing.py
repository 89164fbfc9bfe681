import json

import numpy as np
import pytest

from brainlayers.core.errors import InputError
from brainlayers.fmri.preprocess.cleaning import count_unsteady


@pytest.mark.parametrize("motion_correction", [False, True])
def test_bright_first_volumes_change_neither_the_betas_nor_the_reference(lab, other_lab, motion_correction):
    shading = 1 + 0.5 * np.linspace(-1, 1, lab.shape[0])[:, None, None, None]

    def brighten(data):
        data[..., :4] *= 1 + shading * np.array([0.6, 0.2, 0.06, 0.02])
        data[..., 0] = np.roll(data[..., 0], 1, axis=1)

    errors = []
    for own, edit in ((other_lab, None), (lab, brighten)):
        own.add_runs(2, edit=edit)
        bold = own.preprocess(motion_correction=motion_correction)
        own.define_rois()
        errors.append(own.error(own.estimate(hrf_delay=0, max_components=0)))
    assert bold.attrs["notes"][0].endswith("of the reference: 4.")
    assert not (bold.table("motion")["trans_y"].abs() > 0.1).any()
    # The same runs without the bright volumes are the yardstick. Four volumes fewer cost a little.
    assert errors[1] < 1.25 * errors[0]


def test_noise_drift_and_responses_are_not_taken_for_bright_volumes():
    rng, time = np.random.default_rng(0), np.arange(100)
    for _ in range(500):
        slow = rng.normal(0, 0.5) * time + rng.normal(0, 10) * np.sin(time / 4 + rng.uniform(0, 7))
        assert count_unsteady(1000 + slow + rng.normal(0, 2, 100)) == 0


def test_clustered_volumes_are_modelled_at_their_times(lab):
    lab.times = (6.0 * np.arange(20)[:, None] + [0, 1, 2]).ravel()
    # The first volume after each pause is brighter, and the scanner drifts by the clock.
    lab.add_runs(2, signal=np.tile([10.0, 0, 0], 20) + lab.times / 30)
    for path in lab.folder.rglob("*.json"):
        path.unlink()
    sidecar = lab.folder / "bold.json"
    sidecar.write_text(json.dumps({"VolumeTiming": lab.times.tolist()}))
    betas = lab.analyse()
    np.testing.assert_array_equal(lab.bold.runs("main")[0].times, lab.times)
    assert lab.error(betas) < 0.12
    for wrong, cause in [
        ({"VolumeTiming": lab.times[1:].tolist()}, "59 times for 60"),
        ({"VolumeTiming": (1000 * lab.times).tolist()}, "milliseconds"),
        ({"VolumeTiming": lab.times.tolist(), "RepetitionTime": 2}, "contradicts"),
    ]:
        sidecar.write_text(json.dumps(wrong))
        with pytest.raises(InputError, match=f"VolumeTiming.*{cause}"):
            lab.check()
