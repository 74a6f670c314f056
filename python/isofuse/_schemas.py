"""A schema is a JSON Schema, as a dict or as text, or a type that pydantic knows."""

import json
from collections.abc import Mapping
from typing import Any

import pydantic


def json_schema(schema: Any) -> str:
    if isinstance(schema, str):
        return schema
    if isinstance(schema, Mapping):
        return json.dumps(dict(schema))
    return json.dumps(pydantic.TypeAdapter(schema).json_schema())


def parse(content: str, schema: Any) -> Any:
    if isinstance(schema, str | Mapping):
        return json.loads(content)
    return pydantic.TypeAdapter(schema).validate_json(content)
