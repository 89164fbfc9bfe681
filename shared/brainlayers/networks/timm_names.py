"""Whether timm has a model, read from its source, since importing timm takes seconds."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

_MODEL = re.compile(r"^@register_model\ndef (\w+)\(", re.MULTILINE)
# An entry in a module's table of weights, such as 'resnet18.a1_in1k': _cfg(hf_hub_id='timm/').
_WEIGHTS = re.compile(r"""^    ['"](\w+\.[\w.-]+)['"]: \w+\((.*(?:\n        .*)*)""", re.MULTILINE)
_ADDRESS = re.compile(r"""(hf_hub_id|url)=['"]\w""")


def surely_in_timm(architecture: str, pretrained: bool) -> bool:
    """True for most names that timm can make. For any other, only timm itself can tell."""
    models, published = _names()
    name, _, tag = architecture.partition(".")
    if tag:
        return name in models and published.get(architecture) in (True, pretrained)
    own = [has_weights for tagged, has_weights in published.items() if tagged.startswith(f"{name}.")]
    return name in models and (not pretrained or (bool(own) and own[0]))


@cache
def _names() -> tuple[set[str], dict[str, bool]]:
    """The architectures; and each tagged name, with whether it says where its weights are."""
    files = Path(str(distribution("timm").locate_file("timm/models"))).glob("*.py")
    source = re.sub(r"#.*", "", "\n".join(file.read_text(encoding="utf-8") for file in files))
    entries = _WEIGHTS.findall(source)
    return set(_MODEL.findall(source)), {name: bool(_ADDRESS.search(text)) for name, text in entries}
