"""Schemas as pydantic writes them, and seeded tangles of all keywords."""

import datetime
import decimal
import enum
import ipaddress
import uuid
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, Field


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=0, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    bark: float


class Tree(BaseModel, extra="forbid"):
    kids: list["Tree"] = Field(max_length=2)


FIELDS = [
    *[datetime.date, datetime.time, datetime.datetime, datetime.timedelta],
    *[ipaddress.IPv4Address, ipaddress.IPv6Address, pydantic.IPvAnyAddress, pydantic.EmailStr],
    *[pydantic.AnyUrl, pydantic.HttpUrl, uuid.UUID, pydantic.UUID4, decimal.Decimal, bytes, Any],
    *[tuple[int, str], tuple[int, ...], tuple[()], set[Colour], frozenset[Literal[1, 2, "a"]]],
    *[dict[str, int], dict[Colour, bool], Colour | None, int | str, Tree, Cat | Dog],
    Annotated[Cat | Dog, Field(discriminator="kind")],
    Annotated[Colour, Field(description="Beside a reference")],
    Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3,}$", max_length=8)],
    Annotated[float, Field(gt=0, lt=0.75)],
    Annotated[float, Field(ge=-90.5, le=90.5, multiple_of=0.25)],
    Annotated[int, Field(gt=0, le=2**63 - 1, multiple_of=5)],
    Annotated[decimal.Decimal, Field(max_digits=6, decimal_places=2, ge=0)],
    dict[Annotated[str, Field(pattern="^x_[a-z]+$")], float],
]
MODELS = [pydantic.create_model("Model", field=(field, ...)) for field in FIELDS]

TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
VALUES = [None, True, False, 0, 1, 2.5, -3, "", "a", "ab", "é1", [], [1], {}, {"a": 1}]
PATTERNS = ["a", "^a", "b$", r"^\d+$", r"^\w*$", r"\W", "^.$", r"^(?!a)\S\s?$", "^[ab]{2,3}$"]


def random_schema(rng, depth):
    def inner():
        return rng.random() < 0.5 if rng.random() < 0.1 else random_schema(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def names():
        return rng.sample(["a", "b", "ab"], rng.randint(1, 2))

    makers = {
        "type": lambda: rng.sample(TYPES, rng.randint(1, 3)),
        "enum": lambda: rng.sample(VALUES, 5),
        "const": lambda: rng.choice(VALUES),
        "pattern": lambda: rng.choice(PATTERNS),
        "multipleOf": lambda: rng.choice([2, 3, 0.5]),
        "required": names,
        "dependentRequired": lambda: {"a": names()},
    }
    for bound in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]:
        makers[bound] = lambda: rng.choice([-3, -0.5, 0, 1, 2.5, 10])
    for noun in ["Length", "Items", "Properties"]:
        makers["min" + noun] = makers["max" + noun] = lambda: rng.randint(0, 3)
    keywords = list(makers)
    if depth > 0:
        deep = dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several)
        deep |= dict.fromkeys(["not", "if", "items", "contains", "propertyNames"], inner)
        deep |= dict.fromkeys(["additionalProperties", "unevaluatedProperties"], inner)
        deep["properties"] = lambda: {name: inner() for name in names()}
        deep["patternProperties"] = lambda: {rng.choice(PATTERNS): inner()}
        keywords += [*deep, "oneOf", "properties", "not"] * 2
        makers |= deep
    schema = {keyword: makers[keyword]() for keyword in rng.sample(keywords, rng.randint(1, 3))}
    if "if" in schema:
        schema |= {"then": inner(), "else": inner()}
    if "items" in schema and rng.random() < 0.3:
        schema["uniqueItems"] = True
    return schema
