"""What the tests of several subjects share, and need no fixture for."""

from io import BytesIO

import matplotlib

from brainlayers.core.store import write_store
from brainlayers.networks.layer_store import KIND, LayerStore, LayerWriter
from brainlayers.report.page.parts import Figure
from brainlayers.report.page.style import RC


def save_layers(path, model, stimuli, layers, labels=()):
    """A layer store from name → stimuli × channels × …."""
    with write_store(path, KIND) as store:
        writer = LayerWriter(store, model, "a simulated model", list(stimuli), labels)
        for name, values in layers.items():
            writer.append(name, values)
    return LayerStore(path)


def drawn(build, store):
    """A store's section, and its figures by name, each of which has been saved in the report's style."""
    with matplotlib.rc_context(RC):
        section = build(store)
        figures = {block.name: block.canvas for block in section.blocks if isinstance(block, Figure)}
        for canvas in figures.values():
            canvas.savefig(BytesIO(), format="svg")
    return section, figures


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
