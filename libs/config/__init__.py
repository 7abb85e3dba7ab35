"""Typed configs: ActionFormer's keys and defaults, `base:` inheritance and `--set` overrides. No torch."""

from .loading import find_config, load_config, parse_overrides, validate, with_overrides
from .schema import Config
from .yaml_files import read_yaml

__all__ = ["Config", "find_config", "load_config", "parse_overrides", "read_yaml", "validate", "with_overrides"]
