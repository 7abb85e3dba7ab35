"""What `tadkit init --train-extractor` adds to the recipe."""

from typing import Any


def with_trained_extractor(values: dict[str, Any]) -> dict[str, Any]:
    return values | {"dataset": values["dataset"] | {"train_extractor": {"enabled": True}}}
