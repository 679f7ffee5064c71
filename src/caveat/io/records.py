"""Fitted state as validated records, whose arrays are kept beside the JSON and not in it."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def set_aside(array: np.ndarray, info: SerializationInfo) -> str:
    """Moves an array into the dictionary passed as the context, and gives its key."""
    arrays: Any = info.context
    key = str(len(arrays))
    arrays[key] = np.ascontiguousarray(array)
    return key


def fetch(value: object, info: ValidationInfo) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    if not isinstance(value, str) or value not in (info.context or {}):
        raise ValueError(f"an array must be in the file; got the key {value!r}")
    arrays: Any = info.context
    return arrays[value]


Array = Annotated[np.ndarray, PlainValidator(fetch), PlainSerializer(set_aside)]
