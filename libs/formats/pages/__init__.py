"""What the HTML pages share: their look, and the timelines with their player. A page needs no server."""

import base64
from pathlib import Path
from typing import Any


def render_template(template: Path, **values: Any) -> str:
    """A Jinja template, which can use the files beside it and the shared ones. Values are escaped."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader([template.parent, Path(__file__).parent / "assets"]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_url"] = _data_url
    return environment.get_template(template.name).render(**values)


def _data_url(content: bytes | str, media_type: str) -> str:
    raw = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(raw).decode()}"
