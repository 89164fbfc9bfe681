"""Whether timm has a model, read from its source, since importing timm takes seconds."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path


def surely_in_timm(architecture: str, pretrained: bool) -> bool:
    """True for nearly every name that timm can make. For any other, only timm itself can tell."""
    name, _, tag = architecture.partition(".")
    source = _source()
    tags = set(re.findall(rf"""['"]{re.escape(name)}\.([\w.-]+)['"]: \w+\(""", source))
    if f"@register_model\ndef {name}(" not in source or (tag and tag not in tags):
        return False
    return not pretrained or bool(({tag} if tag else tags) - {"untrained"})


@cache
def _source() -> str:
    files = Path(str(distribution("timm").locate_file("timm/models"))).glob("*.py")
    return re.sub(r"(?m)^ *#.*", "", "\n".join(file.read_text(encoding="utf-8") for file in files))
