"""Functions as tools: their signatures become schemas, and the model's calls are made."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import pydantic
import pydantic_core

from isofuse._errors import InvalidInputError
from isofuse._messages import Message, checked_list
from isofuse._results import ToolCall

Tool: TypeAlias = Callable[..., Any] | Mapping[str, Any]  # The latter in OpenAI's shape.


def describe(tools: Iterable[Tool]) -> list[Mapping[str, Any]]:
    return [
        tool if isinstance(tool, Mapping) else _describe_function(tool)
        for tool in checked_list(tools, "tools")
    ]


def _adapter(function: Any) -> "pydantic.TypeAdapter[Any]":
    """Its schema is that of the function's arguments, and validating them calls the function."""
    return pydantic.TypeAdapter(function)


def _describe_function(function: Callable[..., Any]) -> dict[str, Any]:
    if not inspect.isroutine(function) or inspect.iscoroutinefunction(function):
        raise TypeError(f"a tool has to be a dict or a function that is not async: {function!r}")
    parameters = _adapter(function).json_schema()
    if parameters["type"] != "object":
        raise TypeError(f"the tool {function.__name__} has to take its arguments by name")
    about = {"name": function.__name__, "description": inspect.getdoc(function) or ""}
    return {"type": "function", "function": {**about, "parameters": parameters}}


class Toolbox:
    """The functions among a chat's tools."""

    def __init__(self, tools: Iterable[Tool], max_rounds: int) -> None:
        functions = [tool for tool in tools if not isinstance(tool, Mapping)]
        self._functions = {function.__name__: function for function in functions}
        self.max_rounds = max_rounds
        if len(self._functions) < len(functions):
            raise InvalidInputError("two tools have the same name")

    def has_all(self, calls: list[ToolCall]) -> bool:
        return all(call.name in self._functions for call in calls)

    def run(self, call: ToolCall) -> Message:
        """The message with the call's result. The arguments get their annotated types first."""
        result = _adapter(self._functions[call.name]).validate_json(json.dumps(call.arguments))
        content = result if isinstance(result, str) else pydantic_core.to_json(result).decode()
        return {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": content}
