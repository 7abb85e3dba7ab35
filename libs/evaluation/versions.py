"""Reading a JSON file that says which version of its format it has."""

from pathlib import Path
from typing import Any

from ..errors import TadkitError
from ..files import read_json


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """The file's top-level object. One without `format_version` is taken as the first version."""
    content = read_json(path)
    if not isinstance(content, dict):
        raise TadkitError(f"{path}: expected a JSON object, in braces. Is it the right file?")
    version = content.get("format_version", 1)
    if not isinstance(version, int) or version > newest:
        raise TadkitError(
            f"{path}: it has format version {version!s:.20}, and this tadkit reads {newest}. Upgrade tadkit."
        )
    return content
