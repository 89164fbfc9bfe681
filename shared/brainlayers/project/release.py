"""The files that this release of brainlayers puts in a study repository."""

from pathlib import Path

LIBRARY = Path(__file__).parent.parent
_TEMPLATES = Path(__file__).parent / "templates"
_COPIED = (
    ".dvcignore",
    ".gitignore",
    "docs",
    "dvc.yaml",
    "pipeline.mk",
    "presets",
    "requirements.txt",
    "stages",
)


def checkout() -> Path:
    """Where the pipeline's files are: beside the library in a wheel, two folders up in a checkout."""
    packaged = LIBRARY.with_name("brainlayers_checkout")
    return packaged if packaged.is_dir() else LIBRARY.parent.parent


def release_files() -> dict[str, bytes]:
    """By path in the study repository. params.yaml is not among them: it is the user's."""
    files = _contents(_TEMPLATES, "") | _contents(LIBRARY, "shared/brainlayers")
    for name in _COPIED:
        files |= _contents(checkout() / name, name)
    return files


def _contents(source: Path, destination: str) -> dict[str, bytes]:
    paths = sorted(source.rglob("*")) if source.is_dir() else [source]
    return {
        (destination / path.relative_to(source)).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
    }
