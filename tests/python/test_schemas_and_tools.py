import enum
import json
from typing import Annotated, Literal

import pydantic
import pytest

import isofuse

DRAW = {"temperature": 1.0, "max_tokens": 400}


class Unit(enum.Enum):
    CELSIUS = "C"
    KELVIN = "K"


class Address(pydantic.BaseModel, extra="forbid"):
    city: Literal["London", "Paris"]


class Person(pydantic.BaseModel, extra="forbid"):
    name: Annotated[str, pydantic.Field(max_length=5)]
    age: Annotated[int, pydantic.Field(ge=0, le=120)]
    home: Address | None


def test_a_pydantic_model_is_a_schema(model):
    for reply in model.generate(["Who?"] * 4, seed=range(4), schema=Person, **DRAW):
        assert reply.parsed == Person.model_validate_json(reply.content, strict=True)
    assert isinstance(model.chat().send("Who?", schema=Person, **DRAW).parsed, Person)


def test_so_are_other_types_and_json_schemas(model):
    assert isinstance(model.generate("?", schema=Unit).parsed, Unit)
    assert model.generate("?", schema={"const": [1, "é"]}).parsed == [1, "é"]


def test_only_whole_json_is_parsed(model):
    with pytest.raises(ValueError, match="'length'"):
        _ = model.generate("Who?", schema=Person, max_tokens=2).parsed
    with pytest.raises(ValueError, match="schema="):
        _ = model.generate("Who?", max_tokens=2).parsed


@pytest.fixture
def chat_with(model, fixtures):
    template = (fixtures / "templates/calls-in-tags.jinja").read_text()
    return lambda *tools, **more: model.chat(tools=tools, chat_template=template, **more)


def test_a_function_is_described_by_its_signature(model):
    def weather(city: str, days: int = 1):
        """The forecast."""

    template = "{{ tools | tojson }}"
    tokens = model.tokenizer.encode_chat(["Hi"], tools=[weather], chat_template=template)
    (tool,) = json.loads(model.tokenizer.decode(tokens))
    function = tool["function"]
    assert (function["name"], function["description"]) == ("weather", "The forecast.")
    assert function["parameters"]["required"] == ["city"]
    assert function["parameters"]["properties"]["days"]["type"] == "integer"


@pytest.mark.parametrize("read", [list, str])
def test_a_function_runs_and_the_model_goes_on(chat_with, read):
    units = []

    def weather(unit: Unit):
        units.append(unit)
        return {"degrees": 3}

    chat = chat_with(weather)
    reply = chat.send("Cold?", tool_choice="required", parallel_tool_calls=False, **DRAW)
    read(reply)
    _, asked, result, answer = chat.messages
    (call,) = asked["tool_calls"]
    assert units == [Unit(call["function"]["arguments"]["unit"])]
    assert (result["tool_call_id"], json.loads(result["content"])) == (call["id"], {"degrees": 3})
    assert answer["content"] == reply.text and not reply.tool_calls


def test_other_calls_are_left_to_the_caller(chat_with):
    def now():
        pytest.fail("it should not run")

    parameters = {"type": "object", "additionalProperties": False}
    described = {"type": "function", "function": {"name": "now", "parameters": parameters}}
    for chat in (chat_with(described), chat_with(now, max_tool_rounds=0)):
        reply = chat.send("When?", tool_choice="now", **DRAW)
        assert reply.finish_reason == "tool_calls"
        assert [(call.name, call.arguments) for call in reply.tool_calls] == [("now", {})]


def test_a_functions_exception_reaches_the_caller(chat_with):
    def now():
        raise LookupError("no clock")

    chat = chat_with(now)
    with pytest.raises(LookupError, match="no clock"):
        chat.send("When?", tool_choice="now", **DRAW).collect()
    assert chat.messages[-1]["tool_calls"][0]["function"]["name"] == "now"


def test_refuses_what_it_cannot_call(chat_with):
    async def later(): ...
    def unnamed(a: int, /): ...
    def now(): ...

    for tool in (later, unnamed, "now"):
        with pytest.raises(TypeError, match="tool"):
            chat_with(tool)
    with pytest.raises(isofuse.InvalidInputError, match="name"):
        chat_with(now, now)
