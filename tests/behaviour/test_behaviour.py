import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.calibration.behaviour import behaviour_cells
from brainlayers.analyses.behaviour import measures
from brainlayers.analyses.behaviour.group import (
    curves,
    group_effects,
    measure_subjects,
    shuffle_evidence,
    write_behaviour,
)
from brainlayers.analyses.behaviour.table import read_behaviour
from brainlayers.characters import observer
from brainlayers.characters.design import make_design
from brainlayers.core.errors import InputError
from brainlayers.core.store import Store, write_store
from brainlayers.report.page.sections.behaviour import build
from brainlayers.study.watching.index import write_index


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    rng = np.random.default_rng(0)
    responses = [observer.respond(make_design(256, rng), observer.draw_observer(rng), rng) for _ in range(6)]
    folder = tmp_path_factory.mktemp("behaviour")
    rows = observer.behaviour_rows(responses, rng)
    rows.to_csv(folder / "behaviour.tsv", sep="\t", index=False, na_rep="n/a")
    return folder


def read(folder, text):
    (folder / "behaviour.tsv").write_text(text, encoding="utf-8")
    return read_behaviour(folder)


def test_the_psychometric_fit_recovers_a_planted_curve():
    rng = np.random.default_rng(0)
    evidence = rng.uniform(-50, 50, 20_000)
    choice = rng.random(len(evidence)) < expit(0.1 * evidence - 0.5)
    assert measures.fit_with_lapses(evidence, choice)[:2] == pytest.approx((0.1, -0.5), rel=0.08)


def test_lapses_do_not_flatten_the_curve():
    rng = np.random.default_rng(0)
    evidence = rng.uniform(-1, 1, 20_000)
    choice = rng.random(len(evidence)) < 0.04 + 0.92 * expit(12 * evidence + 1)
    assert measures.fit_with_lapses(evidence, choice) == pytest.approx((12, 1, 0.08), rel=0.12)


def test_a_pause_and_unused_columns_are_named_in_the_report(tmp_path):
    rows = "1,-1,0.5,1,a\n1,1,0.5,1,a\n1,0,0.7,0,a\n1,0,999,1,b\n"
    with write_store(tmp_path / "out.zarr", "behaviour") as writer:
        write_behaviour(writer, read(tmp_path, f"subject,evidence,response_time,Correct,block\n{rows}"))
    store = Store(tmp_path / "out.zarr")
    assert store.attrs["metrics"]["response_time"]["slowing_ms"] == pytest.approx(200)
    paused, unused = build(store).exclusions
    assert paused.startswith("1 response times were left out") and "not used: correct, block." in unused


def test_linear_perception_on_a_bounded_scale_is_not_called_categorical():
    rng = np.random.default_rng(0)
    reports = observer.report_continuously(observer.Observer(pull=0, slope=3, bias=0.2), 2000, rng)
    assert abs(measures.categorical_pull(*reports.to_numpy().T)) < 0.015


def test_physical_distance_does_not_pass_for_ambiguity():
    ambiguity, distance = np.array([0, 0.2, 0.8, 1]), np.array([0, 0, 1, 1])
    assert measures.ambiguity_effect(ambiguity, distance, same=1.0 - distance) == pytest.approx(0)


def test_the_stage_finds_all_three_experiments_effects(simulated, run_stage, tmp_path):
    write_index("sim", simulated, tmp_path / "index")
    options = ["--behaviour", "index/behaviour.json", "--out", "behaviour.zarr"]
    result = run_stage("fit_behaviour", *options, params={"shuffle_labels": False})
    assert result.returncode == 0, result.stderr
    store = Store(tmp_path / "behaviour.zarr", "behaviour")
    metrics = store.attrs["metrics"]
    low, high = store.attrs["intervals"]["choice"]["slope"]
    assert low < observer.Observer().slope < high
    assert metrics["response_time"]["slowing_ms"] > 20
    assert metrics["report"]["pull"] > 0.2
    assert metrics["same"]["ambiguity_effect"] < -0.2
    assert max(each["p"] for each in metrics.values()) < 0.01
    assert len(build(store).blocks[0].canvas.axes) == 4


def test_shuffled_evidence_has_no_effects(simulated):
    shuffled = shuffle_evidence(read_behaviour(simulated))
    effects = group_effects(measure_subjects(shuffled)).set_index("measure")
    assert len(effects) == 4
    assert (effects["p"] > 0.05).all()


def test_dots_gives_a_sigmoid_with_slower_responses_at_weak_evidence(reference):
    trials = read_behaviour(reference / "data" / "dots")
    subjects = measure_subjects(trials)
    assert list(subjects.index) == ["01", "02", "03", "04", "05", "06"]
    assert (group_effects(subjects).set_index("measure").loc[["slope", "slowing_ms"], "low"] > 0).all()
    points = curves(trials).query("curve == 'choice'")
    level, share = points["level"].to_numpy(), points["mean"].to_numpy()
    slope, intercept, lapse = subjects[["slope", "intercept", "lapse"]].to_numpy().T
    sigmoid = (lapse / 2 + (1 - lapse) * expit(np.outer(level, slope) + intercept)).mean(axis=1)
    assert (
        np.abs(sigmoid - share).max() < 0.05 < np.std(np.polyval(np.polyfit(level, share, 1), level) - share)
    )


def test_few_subjects_get_an_estimate_without_a_p_value(tmp_path):
    trials = read(tmp_path, "subject,evidence,choice\n02,-1,0\n02,1,1\n02,n/a,1\nNA,-1,1\nNA,1,1\n")
    with write_store(tmp_path / "out.zarr", "behaviour") as writer:
        write_behaviour(writer, trials)
    store = Store(tmp_path / "out.zarr")
    assert store.attrs["metrics"]["choice"]["slope"] > 0
    assert store.attrs["metrics"]["choice"]["p"] is None
    section = build(store)
    assert "needs 5 subjects" in section.findings[0]
    assert "logistic" in section.methods
    assert not any(word in section.methods for word in ["Response times", "reports", "t-test"])
    assert "1 rows" in section.exclusions[0]
    assert "for NA" in section.exclusions[1]


def test_a_spreadsheets_table_reads_as_the_clean_one(tmp_path):
    clean = read(tmp_path, "subject\tevidence\tresponse_time\n007\t-1\t0.5\n007\t1\t0.6\n")
    messy = read(tmp_path, "\ufeffSubject;Evidence;Response Time\r\n007;-1;0.5\r\n007;1;0.6\r\n;;\r\n")
    pd.testing.assert_frame_equal(clean, messy)


@pytest.mark.parametrize(
    ("title", "column"),
    [
        *((title, "response_time") for title in ("RT", "RT (ms)", "ReactionTime", "resp.rt", "respnse_time")),
        *((title, "response_time") for title in ("key_resp_2.rt", "Target.RT", "RT1", "decision time (s)")),
        ("subject_choice", "choice"),
        ("Response", "choice"),
        ("Rating", "report"),
        ("otherEvidence", "other_evidence"),
    ],
)
def test_another_spelling_of_a_missing_column_is_refused(tmp_path, title, column):
    with pytest.raises(InputError, match=f"Rename it to '{column}'"):
        read(tmp_path, f"subject,evidence,{title}\n1,-1,1\n1,1,1\n")


def test_other_columns_change_no_value(tmp_path):
    clean = read(tmp_path, "subject,evidence,choice\n1,-1,0\n1,1,1\n")
    more = read(tmp_path, "subject,evidence,choice,response,name,sample\n1,-1,0,f,a,3\n1,1,1,j,a,4\n")
    pd.testing.assert_frame_equal(clean, more)


def test_all_problems_are_listed_at_once(tmp_path):
    with pytest.raises(InputError) as caught:
        read(tmp_path, "subject,evidence,choice,response_time,same\n1,0.2,2,540,\n,0.8,1,610,yes\n")
    for expected in ("line 2: choice", "line 3: subject", "'yes'", "should be signed", "looks like ms"):
        assert expected in str(caught.value)


def test_calibration_in_brief():
    false_positives, power, *coverages = behaviour_cells(5, 20)
    assert false_positives.hits <= 3 and power.hits >= 18
    assert min(cell.hits for cell in coverages) >= 16
