"""What all sections of a config have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..errors import suggest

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
        if isinstance(values, dict) and (unknown := [str(key) for key in values if key not in cls.model_fields]):
            remedies = [cls._remedy(key) for key in unknown]
            listed = "" if all(remedies) else f" The keys here are {', '.join(cls.model_fields)}."
            messages = (f"unknown key '{key}'.{remedy}" for key, remedy in zip(unknown[:10], remedies, strict=False))
            raise ValueError(" ".join(messages) + listed)
        return values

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
