"""The detectors, backbones and extra losses that a config can name. tadkit's own are registered like a plug-in's."""

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, NonNegativeFloat, TypeAdapter

from ..errors import TadkitError
from ..plugins import load_installed
from .section import Section

Kind = Literal["detector", "backbone", "loss"]

PLUGIN_ADVICE = "If it is a plug-in's, pass that with --plugin FILE_OR_MODULE, or in Python import it first."


class LossSection(Section):
    """The keys that every extra loss has. A loss whose section a config does not state is off."""

    enabled: bool = True
    weight: NonNegativeFloat = 1.0

    @property
    def active(self) -> bool:
        return self.enabled and self.weight > 0


@dataclass(frozen=True)
class Component:
    kind: Kind
    name: str
    settings: type[Section]
    build: Callable[..., Any]  # from the whole config to the module
    module: str  # the one that registered it

    @property
    def key(self) -> str:
        """The name of its section."""
        return self.name.lower()

    @property
    def parent(self) -> str:
        """The section that holds its section."""
        return _parent(self.kind)

    @property
    def is_plugin(self) -> bool:
        return not self.module.startswith("tadkit.")


_components: dict[tuple[str, str], Component] = {}  # by parent and key
_reserved: dict[str, set[str]] = {}  # the names that each parent has of its own


def register_detector[Builder: Callable[..., Any]](
    name: str, settings: type[Section] = Section
) -> Callable[[Builder], Builder]:
    """Decorate a `Detector` subclass. `model_name: NAME` chooses it, and `settings` has the keys of `model.name`."""
    return _registrar("detector", name, settings, Section)


def register_backbone[Builder: Callable[..., Any]](
    name: str, settings: type[Section] = Section
) -> Callable[[Builder], Builder]:
    """Decorate what builds a backbone from a config. `model.backbone_type: NAME` chooses it."""
    return _registrar("backbone", name, settings, Section)


def register_loss[Builder: Callable[..., Any]](
    name: str, settings: type[LossSection] = LossSection
) -> Callable[[Builder], Builder]:
    """Decorate a module that gives an extra term of the training loss. The section `train_cfg.name` turns it on."""
    return _registrar("loss", name, settings, LossSection)


def _registrar[Builder: Callable[..., Any]](
    kind: Kind, name: str, settings: type[Section], base: type[Section]
) -> Callable[[Builder], Builder]:
    if not (isinstance(name, str) and name.isidentifier() and not name.startswith("_")):
        raise TadkitError(f'a {kind} needs a name of letters, digits and _, as in @register_{kind}("mine").')
    if not (isinstance(settings, type) and issubclass(settings, base)):
        raise TadkitError(f"the settings of the {kind} '{name}' must be a subclass of tadkit.{base.__name__}.")
    module, parent = sys._getframe(2).f_globals["__name__"], _parent(kind)

    def register(build: Builder) -> Builder:
        component = Component(kind, name, settings, build, module)
        earlier = _components.get((parent, component.key))
        # A notebook's cell may run again, and a file may be both imported and given to --plugin.
        rival = earlier is not None and (earlier.kind != kind or _file_of(earlier.module) != _file_of(module))
        if rival or (component.is_plugin and component.key in _reserved[parent]):
            raise TadkitError(f"the name '{name}' is taken under {parent}. Give this {kind} another.")
        _components[parent, component.key] = component
        return build

    return register


def _parent(kind: Kind) -> str:
    return "train_cfg" if kind == "loss" else "model"


def _file_of(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or module


def deferred(module: str, name: str) -> Callable[..., Any]:
    """A builder that is imported when it is called, so that checking a config needs no torch."""
    return lambda cfg: getattr(importlib.import_module(module), name)(cfg)


def find_section(parent: str, key: str) -> Component | None:
    if (parent, key) not in _components:
        load_installed()
    return _components.get((parent, key))


def find_component(kind: Kind, name: str) -> Component:
    """Raises ValueError, as a validator does."""
    component = find_section(_parent(kind), name.lower())
    if component is None or (component.kind, component.name) != (kind, name):
        known = [each.name for each in _components.values() if each.kind == kind]
        key = "model_name" if kind == "detector" else "model.backbone_type"
        raise ValueError(f"{key}: there is no {kind} '{name:.60}'. Choose from {', '.join(known)}. {PLUGIN_ADVICE}")
    return component


class OpenSection(Section):
    """A section that also takes the sections of plug-ins, as attributes like its own."""

    model_config = ConfigDict(extra="allow")
    own_key: ClassVar[str]  # in a config

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        _reserved[cls.own_key] = {*cls.model_fields, *dir(cls)}

    @classmethod
    def _checked(cls, values: dict[Any, Any]) -> dict[Any, Any]:
        checked, unknown = dict(values), []
        for key, value in values.items():
            if key in cls.model_fields:
                continue
            if component := find_section(cls.own_key, key):
                keyed: Any = dict.__class_getitem__((str, component.settings))  # so that an error names the key
                checked.update(TypeAdapter(keyed).validate_python({key: value}))
            else:
                unknown.append(key)
        if unknown:
            has_section = any(isinstance(values[key], dict) for key in unknown)
            raise ValueError(cls._explain_unknown(unknown, PLUGIN_ADVICE if has_section else ""))
        return checked
