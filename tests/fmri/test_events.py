"""Events as labs write them give the planted betas. With noise of 0.1%, a right beta is within about 0.06."""

import numpy as np
import pandas as pd
import pytest

from brainlayers.core.errors import InputError
from brainlayers.fmri.entry import suggest
from brainlayers.fmri.nuisance import nuisance_regressors

RIGHT = 0.08


def with_rows(events, **columns):
    return pd.concat([events, pd.DataFrame(columns)])


@pytest.mark.parametrize(
    ("column", "spelling", "listed"),
    [("file_path", "dog/{}.jpg", False), ("shown", "stimuli\\dog\\{}.jpg", True), ("cond", "{}", False)],
)
def test_the_column_that_names_the_image_is_found(lab, column, spelling, listed):
    lab.add_runs(2)
    lab.edit_events(
        lambda rows: rows.assign(
            **{column: rows["trial_type"].map(spelling.format)}, trial_type=["exp", "test"] * 2
        )
    )
    if listed:
        (lab.folder / "stimuli.tsv").write_text("stimulus_id\na\nb\nc\nd\n")
    else:
        lab.betas = {spelling.format(name): beta for name, beta in lab.betas.items()}
    entry = suggest(lab.folder)
    assert entry.bold["stimulus_column"] == column
    assert column in entry.lines[-1]
    betas = lab.analyse()
    assert betas.attrs["n_stimuli"] == 4
    assert lab.error(betas) < RIGHT


def test_a_doubtful_column_is_asked_for_and_the_setting_is_used(lab):
    lab.add_runs(2)
    lab.edit_events(lambda rows: rows.assign(Thing=rows["trial_type"].map(ord), trial_type="stimulus"))
    with pytest.raises(InputError, match=r"trial_type, thing, under `bold\.stimulus_column`"):
        lab.check()
    with pytest.raises(InputError, match="Did you mean 'thing'"):
        lab.check({"stimulus_column": "things"})
    assert set(lab.describe(stimulus_column="Thing")[0].events["name"]) == {"97", "98", "99", "100"}


def test_a_localizer_is_entered_with_its_column_and_the_contrasts_that_it_allows(lab):
    lab.betas = {"scene": 2.0 * lab.active, "Objects": 0.0 * lab.active}
    lab.add_run("task-funcLocalizer", ["scene", "Objects"] * 3)
    lab.edit_events(lambda rows: rows.rename(columns={"trial_type": "cond"}))
    lab.add_runs(1)
    entry = suggest(lab.folder)
    assert [entry.bold[key] for key in ("task", "localizer", "localizer_column")] == [
        "main",
        "funcLocalizer",
        "cond",
    ]
    assert list(entry.rois["contrasts"]) == ["PPA", "TOS"]
    lab.preprocess(entry.bold)
    found = lab.define_rois(entry.rois, localizer_fwhm=0).masks.sel(roi="PPA").values
    assert np.sum(found != lab.active.ravel()) <= 2
    assert suggest(lab.folder, {"task": "main"}, {}).bold["localizer"] is None


@pytest.mark.parametrize(("kind", "image"), [("catch", "catch8.jpg"), ("oddball", None), (None, None)])
def test_rows_without_an_image_do_not_bias_their_neighbours(lab, kind, image):
    onsets = [6.0, 51.5]
    response = 3 * lab.active[..., None] * sum(lab.regressor(onset, 2, delay=1) for onset in onsets)
    lab.add_runs(2, delay=1, signal=response)
    assert lab.error(lab.analyse(hrf_delay=1)) > 5 * RIGHT
    (lab.folder / "stimuli.tsv").write_text("stimulus_id\na\nb\nc\nd\n")
    lab.edit_events(
        lambda rows: with_rows(
            rows.assign(stim_file=rows["trial_type"], trial_type="exp"),
            onset=onsets,
            duration=2,
            trial_type=kind,
            stim_file=image,
        )
    )
    betas = lab.analyse(hrf_delay=None)
    assert (betas.attrs["n_stimuli"], betas.attrs["hrf_delay"]) == (4, 1)
    assert lab.error(betas) < RIGHT
    assert "nuisance events: 2" in lab.bold.attrs["notes"][0]


@pytest.mark.parametrize(("kind", "lag", "duration"), [("rest", 2, 20.5), ("response", 0.3, 2)])
def test_rows_that_are_the_baseline_or_part_of_every_trial_do_not_spoil_the_betas(lab, kind, lag, duration):
    lab.add_runs(2)
    lab.edit_events(
        lambda rows: with_rows(rows, onset=rows["onset"] + lag, duration=duration, trial_type=kind)
    )
    betas = lab.analyse()
    assert betas.attrs["n_stimuli"] == 4
    assert lab.error(betas) < RIGHT


def test_rows_written_twice_or_just_after_the_last_volume_are_dropped_and_counted(lab):
    lab.add_runs(2)
    lab.edit_events(lambda rows: pd.concat([rows, rows[:2].assign(onset=rows["onset"] + 0.001)]))
    lab.edit_events(lambda rows: with_rows(rows, onset=[120.4], duration=2, trial_type="a"))
    assert lab.error(lab.analyse()) < RIGHT
    assert [note.split(": ", 1)[1] for note in lab.bold.attrs["notes"]] == [
        "Events that were written twice were left out: 2.",
        "Events after the last volume were left out: 1.",
    ]
    lab.edit_events(lambda rows: with_rows(rows, onset=[180], duration=2, trial_type="a"))
    with pytest.raises(InputError, match="does not fit in a run of 120 s"):
        lab.check()


def test_the_catch_trials_of_things_fmri_each_get_a_regressor(lab, reference):
    lab.n_volumes, lab.tr, lab.times = 284, 1.5, 1.5 * np.arange(284)
    lab.add_runs(1)
    (table,) = (reference / "data/layouts/ds004192").rglob("*_events.tsv")
    lab.path("task-main_run-1", "events.tsv").write_text(table.read_text())
    (run,) = lab.preprocess().runs("main")
    regressors, left_out = nuisance_regressors(run)
    assert (run.events["name"].nunique(), regressors.shape[1], left_out) == (82, 10, [])
