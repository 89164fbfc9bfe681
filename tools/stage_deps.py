"""Keep each stage's library deps in dvc.yaml equal to what its script imports."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
LIBRARY = ROOT / "shared"
PACKAGE = LIBRARY / "brainlayers"
# Neither changes a result. The report alone shows the release, and names it in dvc.yaml.
UNTRACKED = (PACKAGE / "runtime", PACKAGE / "version.py")
_WHOLE_FOLDER = 2 / 3
_SCRIPT_DEPS = re.compile(r"^( +- )(stages/\w+\.py)\n(?:\1shared/.*\n)*", re.MULTILINE)


def imported_files(script: Path) -> set[Path]:
    """The library modules that `script` imports, directly or not, also inside functions."""
    found: set[Path] = set()
    waiting = [script]
    while waiting:
        for node in ast.walk(ast.parse(waiting.pop().read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                modules = [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
            elif isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            else:
                continue
            files = {LIBRARY / f"{module.replace('.', '/')}.py" for module in modules}
            # A package that is imported by name has its modules loaded on demand.
            for package in (LIBRARY / module.replace(".", "/") for module in modules[1:]):
                files |= modules_in(package) if package.is_dir() else set()
            waiting += (new := {file for file in files - found if file.is_file()})
            found |= new
    return found


def tracked_files(script: Path) -> set[Path]:
    return {file for file in imported_files(script) if not any(map(file.is_relative_to, UNTRACKED))}


def modules_in(path: Path) -> set[Path]:
    return {path} if path.is_file() else set(path.rglob("[!_]*.py"))


def library_deps(script: Path) -> list[str]:
    """The tracked files, with a folder in place of its modules where most of them are imported.

    DVC rewrites its lock file after every stage, which takes a second for each 600 entries.
    """
    files = tracked_files(script)
    deps = set()
    for file in files:
        folders = [folder for folder in file.parents if PACKAGE in folder.parents]
        whole = [folder for folder in folders if _counts_whole(modules_in(folder), files)]
        deps.add(whole[-1] if whole else file)
    return sorted(dep.relative_to(ROOT).as_posix() for dep in deps)


def _counts_whole(modules: set[Path], imported: set[Path]) -> bool:
    for_commands = any(module.stem in ("check", "entry") for module in modules - imported)
    return not for_commands and len(modules & imported) >= _WHOLE_FOLDER * len(modules)


def with_current_deps(pipeline: str) -> str:
    def lines(match: re.Match[str]) -> str:
        bullet, script = match.groups()
        return "".join(f"{bullet}{dep}\n" for dep in [script, *library_deps(ROOT / script)])

    return _SCRIPT_DEPS.sub(lines, pipeline)


if __name__ == "__main__":
    path = ROOT / "dvc.yaml"
    path.write_text(with_current_deps(path.read_text(encoding="utf-8")), encoding="utf-8")
