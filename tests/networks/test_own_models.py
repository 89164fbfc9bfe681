import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from brainlayers.core.errors import InputError
from brainlayers.core.store import write_store
from brainlayers.networks.extraction import all_activations, preprocess
from brainlayers.networks.layer_store import LayerStore
from brainlayers.networks.model_settings import OwnModelSettings
from brainlayers.networks.model_store import KIND, ModelStore
from brainlayers.networks.models import load_network
from brainlayers.networks.own.files import own_model_files
from brainlayers.networks.own.models import create_own_model
from brainlayers.networks.saving import write_model
from brainlayers.study.watching.index import write_index

CODE = """
from torch import nn

class Loop(nn.Module):
    def __init__(self, steps=2):
        super().__init__()
        self.steps = steps
        self.stem, self.cell, self.spare = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1), nn.Identity()
        self.drop = nn.Dropout()

    def forward(self, images):
        state = self.drop(self.stem(images).relu_())
        for _ in range(self.steps):
            state = self.cell(state)
        return state.view(len(state), -1)

class Tangle(nn.Module):
    # `relu` and `pool` serve everywhere. `slow` runs twice, and then `memory` three times.
    def __init__(self):
        super().__init__()
        self.first, self.second, self.slow = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)
        self.relu, self.pool, self.memory = nn.ReLU(), nn.MaxPool2d(2), nn.LSTMCell(4, 5)
        self.relu_use1 = nn.Identity()

    def forward(self, images):
        drive = self.pool(self.pool(self.relu(self.second(self.relu(self.first(images))))))
        state, memory = self.relu_use1(drive), None
        for _ in range(2):
            state = self.relu(drive + self.slow(state))
        for _ in range(3 + int(images.mean() > 9)):
            memory = self.memory(state.mean((2, 3)), memory)
        return memory[0]
"""
SETTINGS = {
    "code": "loop.py",
    "factory": "Loop",
    "weights": "loop.pt",
    "layers": ["cell", "stem"],
    "input_size": 44,
    "mean": [0.5, 0.4, 0.3],
    "std": [0.2, 0.3, 0.4],
}


class LeavesAFile:
    def __reduce__(self):
        return Path.touch, (Path("executed"),)


@pytest.fixture(autouse=True)
def original(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("loop.py").write_text(CODE)
    torch.manual_seed(1)
    network = runpy.run_path("loop.py")["Loop"]()
    torch.save(network.state_dict(), "loop.pt")
    return network


def load(**changes):
    with write_store(Path("own.zarr"), KIND) as store:
        write_model(store, *create_own_model(OwnModelSettings(**SETTINGS | changes), "own"), "mine", "own")
    return load_network(ModelStore("own.zarr"))


@torch.no_grad()
def test_a_recurrent_module_gives_time_steps_and_an_in_place_relu_spoils_nothing(
    original, pictures, run_stage
):
    params = {"own_models": {"own": {**SETTINGS, "arguments": {"steps": 3}}}}
    done = run_stage("load_own_model", "--name", "own", "--out", "own.zarr", params=params)
    assert done.returncode == 0, done.stderr
    layers = all_activations(load_network(ModelStore("own.zarr")), pictures)
    pixels = np.stack([np.asarray(Image.open(path).convert("RGB")) for path in pictures]) / 255
    stem = original.stem(
        torch.tensor((pixels - SETTINGS["mean"]) / SETTINGS["std"]).float().permute(0, 3, 1, 2)
    )
    assert list(layers) == ["stem", "cell_t1", "cell_t2", "cell_t3"]
    assert stem.min() < 0
    np.testing.assert_allclose(layers["stem"], stem, atol=1e-3)
    np.testing.assert_allclose(layers["cell_t2"], original.cell(original.cell(stem.relu())), atol=1e-3)


@pytest.fixture
def tangle():
    network = runpy.run_path("loop.py")["Tangle"]()
    torch.save(network.state_dict(), "loop.pt")
    return network


@torch.no_grad()
def test_the_store_tells_time_steps_from_modules_that_are_merely_reused(tangle, pictures, run_stage):
    network = load(factory="Tangle", layers=["memory", "slow", "pool", "relu"])
    Path("study").mkdir()
    Path("study/image.png").write_bytes(pictures[0].read_bytes())
    Path("study/stimuli.tsv").write_text("stimulus_id\tstim_file\nimg\timage.png\n")
    write_index("study", Path("study"), Path("index"))
    options = ["--stimuli", "index/stimuli.json", "--model", "own.zarr", "--out", "layers.zarr"]
    done = run_stage("extract_layers", *options, params={"extract_layers": {}})
    assert done.returncode == 0, done.stderr
    layers = LayerStore(Path("layers.zarr")).layers(["img"])
    assert [(layer.name, layer.module, layer.step) for layer in layers] == [
        *((name, name, 1) for name in ("relu_use1", "relu_use2", "pool_use1", "pool_use2")),
        *((f"{module}_t{step}", module, step) for step in (1, 2) for module in ("slow", "relu_use3")),
        *((f"memory_t{step}", "memory", step) for step in (1, 2, 3)),
    ]
    image = preprocess(pictures[0], network.recipe.preprocessing, 128)
    np.testing.assert_allclose(layers[-1].values[:], tangle(torch.tensor(image[None])), atol=1e-5)


def test_steps_that_depend_on_the_image_and_names_that_clash_are_refused(tangle, pictures):
    with pytest.raises(InputError, match="memory_t4 for some images and not for others"):
        all_activations(load(factory="Tangle", layers=["memory"], mean=[-9, -9, -9]), pictures)
    with pytest.raises(InputError, match="both be named 'relu_use1'"):
        load(factory="Tangle", layers=["relu", "relu_use1"])


def test_safetensors_and_training_checkpoints_give_the_same_weights(original):
    state = original.state_dict()
    save_file(state, "loop.safetensors")
    torch.save(
        {"epoch": 3, "state_dict": {f"module.{name}": value for name, value in state.items()}}, "run.pth"
    )
    for file in ("loop.safetensors", "run.pth"):
        assert torch.equal(load(weights=file).module.cell.weight.cpu(), original.cell.weight)


def test_a_pickle_is_never_executed():
    torch.save({"stem.weight": LeavesAFile()}, "loop.pt")
    with pytest.raises(InputError, match="never run"):
        load()
    assert not Path("executed").exists()


@pytest.mark.parametrize("file", ["loop.pt", "loop.safetensors"])
@pytest.mark.parametrize("content", [b"", b"hello, this is no checkpoint", b"PK\x03\x04 cut short"])
def test_damaged_weights_are_named(file, content):
    Path(file).write_bytes(content)
    with pytest.raises(InputError, match=f"{file} is damaged"):
        load(weights=file)


def test_missing_weights_are_an_error(original):
    torch.save({"stem.weight": original.stem.weight}, "loop.pt")
    with pytest.raises(InputError, match=r"(?s)does not fit.*cell\.weight"):
        load()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"layers": ["stm"]}, "Did you mean 'stem'. The layers are stem, cell, spare, drop"),
        ({"layers": ["spare"]}, "'spare' never runs"),
        ({"factory": "Lop"}, "no 'Lop' among Loop, Tangle"),
        ({"arguments": {"depth": 1}}, "loop.py.*TypeError.*depth"),
        ({"code": "absent.py", "weights": "absent.pt"}, "no file absent.py.*\n.*no file absent.pt"),
    ],
)
def test_wrong_settings_are_explained(change, message):
    with pytest.raises(InputError, match=message):
        load(**change)


def test_a_store_is_refused_once_its_code_has_changed():
    load()
    Path("loop.py").write_text(CODE.replace("relu_", "tanh_"))
    with pytest.raises(InputError, match="has changed"):
        load_network(ModelStore("own.zarr"))


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def with_steps_from(imports, code="nets/mine.py"):
    write_files({code: f"{imports}\n{CODE.replace('steps=2', 'steps=STEPS')}"})
    return {"code": code}


@pytest.mark.parametrize(
    ("imports", "files"),
    [
        ("from blocks import STEPS", {"nets/blocks.py": "STEPS = 2"}),
        ("from nets.blocks import STEPS", {"nets/blocks.py": "STEPS = 2"}),
        (
            "from lab.parts import a\nSTEPS = a.STEPS",
            {"lab/__init__.py": "", "lab/parts/a.py": "from ..b import *", "lab/b.py": "STEPS = 2"},
        ),
        (
            "import importlib\nSTEPS = importlib.import_module('blocks').STEPS",
            {"nets/blocks.py": "STEPS = 2"},
        ),
        (
            "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')\nfrom b import *",
            {"nets/lib/b.py": "from c import STEPS", "nets/lib/c.py": "STEPS = 2"},
        ),
        ("import json\nwith open('nets/steps.json') as f: STEPS = json.load(f)", {"nets/steps.json": "2"}),
    ],
)
def test_every_file_that_the_code_uses_is_watched_and_an_edit_changes_the_network(imports, files):
    write_files({**files, "nets/unused.py": ""})
    changes = with_steps_from(imports)
    watched = own_model_files(OwnModelSettings(**SETTINGS | changes))
    assert sorted(map(str, watched)) == sorted(["nets/mine.py", "loop.pt", *files])
    assert list(load(**changes).shapes)[-1] == "cell_t2"
    edited = list(files)[-1]
    write_files({edited: files[edited].replace("2", "12")})
    with pytest.raises(InputError, match="has changed"):
        load_network(ModelStore("own.zarr"))
    assert list(load(**changes).shapes)[-1] == "cell_t12"


def test_an_import_that_only_running_shows_is_refused_until_it_is_listed():
    write_files({"nets/size2.py": "STEPS = 2"})
    changes = with_steps_from("STEPS = __import__(f'size{1 + 1}').STEPS")
    with pytest.raises(InputError, match=r"imports .*size2\.py .*also_reads"):
        load(**changes)
    assert load(**changes, also_reads=["nets"]).module.steps == 2
    assert Path("nets/size2.py") in own_model_files(
        OwnModelSettings(**SETTINGS | changes, also_reads=["nets"])
    )


def test_two_networks_keep_their_own_modules_of_one_name():
    write_files({"a/blocks.py": "STEPS = 2", "b/blocks.py": "STEPS = 3"})
    networks = [load(**with_steps_from("from blocks import STEPS", f"{folder}/mine.py")) for folder in "ab"]
    assert [network.module.steps for network in networks] == [2, 3]


def test_paths_outside_the_repository_work_from_an_experiments_copy(tmp_path, monkeypatch):
    write_files({"mine/blocks.py": "STEPS = 3", "repository/params.yaml": "", "tmp/copy/params.yaml": ""})
    with_steps_from("from blocks import STEPS", "mine/net.py")
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "repository"))
    monkeypatch.chdir("tmp/copy")
    assert load(code="../mine/net.py", weights="../loop.pt").module.steps == 3


def test_a_network_that_is_not_the_same_when_rebuilt_is_refused():
    drawing = CODE.replace("self.steps = steps", "self.steps, self.filter = steps, np.random.rand(44)")
    using = drawing.replace("self.stem(images)", "self.stem(images * images.new_tensor(self.filter))")
    Path("loop.py").write_text(f"import numpy as np\n{using}")
    with pytest.raises(InputError, match=r"responds otherwise than when it was loaded, in .*stem"):
        load()
