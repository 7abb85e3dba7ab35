"""Loading a user's own code. Only `--plugin`, an installed package or the user's own import gets here, never a file
of data: a config or a checkpoint can only name what such code has registered."""

import ast
import functools
import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import TadkitError, error_summary

ENTRY_POINTS = "tadkit.plugins"
_FILE_PREFIX = "tadkit_plugin_"
_SCRIPTS = ("__main__", "__mp_main__")  # a spawned process runs its parent's script again by itself


def load_plugin(file_or_module: str | Path) -> None:
    """Run a Python file, or import a module, that registers detectors, backbones or losses. Each runs only once."""
    name = str(file_or_module)
    if name.endswith(".py") or Path(name).is_file():
        _load_file(Path(name))
    elif all(part.isidentifier() for part in name.split(".")):
        # `tadkit`, unlike `python`, does not look in the working directory.
        if Path(name.partition(".")[0]).is_dir() or Path(f"{name}.py").is_file():
            _search_in(Path.cwd())
        with _explained(name):
            importlib.import_module(name)
    else:
        raise TadkitError(f"{name}: this is no plug-in. Give a .py file, or a module's name as `import` takes it.")


@functools.cache
def load_installed() -> None:
    """Import the plug-ins of installed packages."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        with _explained(f"the installed plug-in {entry.name}"):
            entry.load()


def how_to_load(module: str) -> str | None:
    """What to give `load_plugin` in another process, so that it has this module too."""
    if module in _SCRIPTS:
        return None
    return sys.modules[module].__file__ if module.startswith(_FILE_PREFIX) else module


def plugin_name(module: str) -> str:
    """As a user knows it: a module's name, or a file's without its folder."""
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file).name if file and module.startswith((_FILE_PREFIX, *_SCRIPTS)) else module


def source_files(module: str) -> list[Path]:
    """The code of a plug-in: its whole package, or its file and the neighbouring files that it imports."""
    top = sys.modules.get(module.partition(".")[0])
    if folders := getattr(top, "__path__", None):
        return sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    files = [Path(file)] if (file := getattr(top, "__file__", None)) else []
    for path in files:  # the list grows as imports are found
        for name in sorted(_imported_names(path) - {"tadkit"}):
            neighbours = [files[0].with_name(f"{name}.py"), *sorted(files[0].with_name(name).rglob("*.py"))]
            files += [neighbour for neighbour in neighbours if neighbour.is_file() and neighbour not in files]
    return files


def _imported_names(path: Path) -> set[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # it is being edited, or is never imported
        return set()
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def _load_file(path: Path) -> None:
    if not path.is_file():
        raise TadkitError(f"{path}: no such plug-in file. Check the path.")
    path = path.resolve()
    name = _FILE_PREFIX + hashlib.sha256(bytes(path)).hexdigest()[:12]
    if name in sys.modules:
        return
    if path.suffix != ".py" or (spec := importlib.util.spec_from_file_location(name, path)) is None:
        raise TadkitError(f"{path}: this is no plug-in. Give a file whose name ends in .py.")
    _search_in(path.parent)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with _explained(str(path)):
            # Not the module's loader: its cache would miss an edit that keeps the size, within the same second.
            exec(compile(path.read_bytes(), str(path), "exec"), module.__dict__)
    except BaseException:
        del sys.modules[name]
        raise


def _search_in(folder: Path) -> None:
    """Last of all, so that a user's `random.py` cannot hide Python's."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's code can raise anything
        loading = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        place = f" in {Path(loading[-1].filename).name}, line {loading[-1].lineno}" if loading else ""
        if isinstance(error, TadkitError):
            raise TadkitError(f"{name}: cannot be loaded{place}: {error}") from error
        cause = f"{type(error).__name__}{place}: {error_summary(error)}"
        raise TadkitError(f"{name}: cannot be loaded ({cause}). Mend it, or check the name.") from error
