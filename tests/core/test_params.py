import pytest
from pydantic import Field

from brainlayers.core.errors import InputError
from brainlayers.core.params import Name, Settings, read_params, read_settings


class Example(Settings):
    folds: int = Field(5, ge=2)
    rate: float = 0.1
    label: str = ""
    window: tuple[float, float] = (0, 1)
    study: Name = "a"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "params.yaml").write_bytes(text.encode(encoding))
    return read_settings(tmp_path / "params.yaml", "stage", Example)


def test_yaml_is_read_as_dvc_reads_it(tmp_path):
    settings = read(tmp_path, "stage:\r\n  rate: 1e-3\r\n  label: no\r\n  window: [-1, 2]\r\n", "utf-8-sig")
    assert settings == Example(rate=0.001, label="no", window=(-1, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stage: {fodls: 3}", "stage.fodls is not a parameter. Did you mean 'folds'"),
        ("stage: {folds: 1}", "stage.folds is 1. Input should be greater than or equal to 2"),
        ("stage: {folds: true}", "stage.folds is True"),
        ("stage: {rate: .nan}", "stage.rate"),
        ("stage: {label: 02}", "stage.label .* Put it in quotes"),
        ("stage: {study: ../x}", "'../x' is not a name"),
        ("stgae: {}", "no section 'stage'. Did you mean 'stgae'"),
        ("stage: {folds: 3, folds: 4}", "duplicate key"),
        ("stage:\n\tfolds: 3", "line 2"),
        ("", "should hold named sections"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_all_problems_are_listed_at_once(tmp_path):
    with pytest.raises(InputError) as caught:
        read(tmp_path, "stage: {folds: 0, rat: 1, window: 3}")
    assert len(caught.value.problems) == 3


def test_each_read_gives_what_the_file_holds_now(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("stage: {window: [0, 1]}")
    read_params(path)["stage"]["window"].clear()
    assert read_params(path) == {"stage": {"window": [0, 1]}}
    path.write_text("stage: {window: [0, 2]}")
    assert read_params(path) == {"stage": {"window": [0, 2]}}
