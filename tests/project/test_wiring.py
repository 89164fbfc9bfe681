"""dvc.yaml, params.yaml and the stage scripts must tell the same story."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides
from pydantic import BaseModel, TypeAdapter

from brainlayers.core.errors import gather
from brainlayers.core.params import read_params, validate
from brainlayers.plan.catalogue import ANALYSES
from brainlayers.plan.declaration import PlannedStudy, load
from brainlayers.project.checks import find_problems
from brainlayers.project.experiments import read_preset
from brainlayers.project.params_file import NAMED_SECTIONS
from brainlayers.project.settings import Parameters, Study
from brainlayers.runtime.stage_code import Library

ROOT = Path(__file__).parents[2]
LIBRARY = Library(ROOT)
STAGES = {name: stage.get("do", stage) for name, stage in read_params(ROOT / "dvc.yaml")["stages"].items()}
SECTIONS = {name: field.annotation for name, field in Parameters.model_fields.items() if name != "studies"}
SECTIONS |= {f"studies.*.{name}": field.annotation for name, field in Study.model_fields.items()}


def scripts_of(*stages):
    return {ROOT / script for stage in stages for script in re.findall(r"stages/\w+\.py", str(stage["cmd"]))}


def sections_read(script):
    text = script.read_text()
    sections = re.findall(r'read_settings\(\s*params, f?"([^"]+)"', text)
    sections += [f"run.{kind}" for kind in re.findall(r'planned_\w+\(params, "(\w+)"', text)]
    sections += ["run"] * ("read_run(params)" in text)
    sections += ["shuffle_labels"] * ("shuffles_labels(params)" in text)
    return {re.sub(r"\{.*?\}", "*", section) for section in sections}


# prepare_run compares the index with the parameters, the code and the files: see test_invalidation.py.
@pytest.mark.parametrize(
    "name",
    [name for name, stage in STAGES.items() if name != "index_study" and not stage.get("always_changed")],
)
def test_a_stage_declares_what_it_reads(name):
    stage, scripts = STAGES[name], scripts_of(STAGES[name])
    read = set().union(*map(sections_read, scripts))
    declared = {re.sub(r"\$\{.*?\}", "*", section) for section in stage.get("params", [])}
    # A study's own share of these keys reaches its stages through prepare_run's lists.
    for kind, keys in {"bold": {"run.bold"}, "meg": {"run.meg", "run.time_rdms"}}.items():
        if f"${{subjects}}/${{item}}/{kind}.json" in stage["deps"]:
            declared |= {f"run.{kind}"} | (keys & read)
    if name == "watch_training_images":  # One script for three sections.
        assert declared == {"train_cnn.*.images"}
    else:
        assert declared == read
    assert {f"${{code}}/{script.stem}.json" for script in scripts} <= set(stage["deps"])


def test_every_script_is_a_stage_and_every_section_is_declared():
    assert scripts_of(*STAGES.values()) == set((ROOT / "stages").glob("*.py"))
    declared = {section.split(".")[0] for stage in STAGES.values() for section in stage.get("params", [])}
    assert declared == set(Parameters.model_fields) == set(read_params(ROOT / "params.yaml"))


def test_params_spell_out_the_defaults():
    params = read_params(ROOT / "params.yaml")
    assert set(params["run"]) == set(Parameters.model_fields["run"].annotation.model_fields)
    for name, settings in validate(params, Parameters, Path("params.yaml")):
        assert (name in NAMED_SECTIONS) == isinstance(settings, dict)
        if isinstance(settings, BaseModel) and name != "run":
            assert params[name] == type(settings)().model_dump(mode="json")


@pytest.mark.parametrize("section", SECTIONS)
def test_every_parameter_is_used(section):
    """In the code of the stages that read the section, since names such as `seed` recur in others."""
    scripts = {
        script for script in scripts_of(*STAGES.values()) if {section, f"{section}.*"} & sections_read(script)
    }
    code = "".join(file.read_text() for file in scripts.union(*map(LIBRARY.imported_by, scripts)))
    # DVC's own templates, such as ${run.rsa} and ${item.weights}, use parameters too.
    for name, stage in read_params(ROOT / "dvc.yaml")["stages"].items():
        if section == "run" or scripts_of(STAGES[name]) & scripts:
            code += " ".join(re.findall(r"\$\{.*?\}", str(stage)))
    schema = TypeAdapter(SECTIONS[section]).json_schema()
    models = [schema, *schema.get("$defs", {}).values()]
    fields = {name for model in models for name in model.get("properties", {})}
    assert [name for name in sorted(fields) if not re.search(rf"\.{name}\b", code)] == []


def test_the_parameter_reference_is_current():
    current = subprocess.check_output([sys.executable, "-m", "tools.parameter_reference"], cwd=ROOT)
    assert (ROOT / "docs/parameters.md").read_bytes() == current, "run `make generated`"


@pytest.mark.parametrize("preset", sorted((ROOT / "presets").glob("*.txt")), ids=lambda path: path.stem)
def test_a_preset_gives_valid_parameters(preset, tmp_path):
    params = tmp_path / "params.yaml"
    params.write_bytes((ROOT / "params.yaml").read_bytes())
    apply_overrides(params, read_preset(preset))
    assert read_params(params) != read_params(ROOT / "params.yaml")
    assert find_problems(params) == []


def test_a_subject_that_is_not_simulated_is_refused(tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text((ROOT / "params.yaml").read_text().replace("n_subjects: 6", "n_subjects: 5"))
    (problem,) = find_problems(params)
    assert "'sub-06'" in problem


def test_packages_hold_no_code():
    assert [path for path in (ROOT / "shared").rglob("__init__.py") if path.read_text()] == []


def test_the_catalogue_and_the_pipeline_name_the_same_results():
    written = set()
    for name, entry in read_params(ROOT / "dvc.yaml")["stages"].items():
        key = re.search(r"\$\{run\.(\w+)", str(entry.get("foreach") or entry.get("matrix")))
        for out in STAGES[name].get("outs", []):
            if found := re.fullmatch(r"\$\{results\}/.*?/(.*)\.zarr", str(out)):
                written.add((key[1], re.sub(r"\$\{.*?\}", "*", found[1])))
    assert written == {(a.key, a.result.format(model="*", partner="*")) for a in ANALYSES if a.result}


@pytest.mark.parametrize("analysis", ANALYSES, ids=lambda analysis: analysis.key)
def test_an_analysis_names_checks_and_a_section_that_exist(analysis, tmp_path):
    params = validate(read_params(ROOT / "params.yaml"), Parameters, ROOT)
    study = PlannedStudy("any", tmp_path, [], ["sub-01"], params.studies["objects_sim"], params)
    gather(analysis.checks(study))  # A wrong name or signature raises something other than InputError.
    assert not analysis.section or callable(load(f"report.page.sections.{analysis.section}:build"))


def test_one_message_says_all_that_a_study_under_one_key_needs(tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text(
        (ROOT / "params.yaml").read_text().replace(" encoding: [objects_sim]", " encoding: [mine]")
    )
    (problem,) = find_problems(params)
    assert "under: studies; run.fmri (with run.bold) or run.given; run.layers or run.file_models." in problem
