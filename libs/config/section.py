"""What all sections of a config have in common."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..errors import suggest

if TYPE_CHECKING:
    from .schema import Config

Probability = Annotated[float, Field(ge=0, lt=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    """An immutable group of settings that refuses keys it does not know."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if values is None:  # a heading with nothing under it
            return {}
        return cls._checked(values) if isinstance(values, dict) else values

    def check(self, cfg: Config) -> None:
        """For the settings of a detector, backbone or loss: raise ValueError if the rest of `cfg` does not suit."""

    @classmethod
    def _checked(cls, values: dict[Any, Any]) -> dict[Any, Any]:
        if unknown := [key for key in values if key not in cls.model_fields]:
            raise ValueError(cls._explain_unknown(unknown))
        return values

    @classmethod
    def _explain_unknown(cls, keys: list[Any], advice: str = "") -> str:
        remedies = {key: cls._remedy(key) for key in map(str, keys[:10])}
        message = " ".join(f"unknown key '{key}'.{remedy}" for key, remedy in remedies.items())
        if not (advice or all(remedies.values())):
            advice = f"The keys here are {', '.join(cls.model_fields)}."
        return f"{message} {advice}".rstrip()

    @classmethod
    def _remedy(cls, key: str) -> str:
        for name, field in cls.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f" Did you mean '{name}.{key}'?"
        return suggest(key, cls.model_fields)


def require(condition: bool, message: str) -> None:
    """For validators: refuse a combination of settings."""
    if not condition:
        raise ValueError(message)


def dotted(values: Any) -> Any:
    """Nested sections written out as dotted keys."""
    if not isinstance(values, Mapping):
        return {} if values is None else values
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update({f"{key}.{inner}": each for inner, each in dotted(value).items()})
        else:
            flat[str(key)] = value
    return flat
