"""Checks random replies under many schemas with the jsonschema package, and times their masks.

Needs `ninja schema_walks`, pydantic[email] and jsonschema[format].
"""

import argparse
import json
import random
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import jsonschema
from sample_schemas import MODELS, random_schema


def multiple_of(validator, divisor, value, schema):
    """As the specification has it; the package divides doubles, and so refuses 0.07 for 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(divisor)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {divisor}")


def fault(schema, text):
    latest = jsonschema.Draft202012Validator
    draft = jsonschema.validators.validator_for(schema, default=latest)
    exact = jsonschema.validators.extend(draft, {"multipleOf": multiple_of})
    errors = exact(schema, format_checker=latest.FORMAT_CHECKER).iter_errors(json.loads(text))
    return next((error.message for error in errors), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vocabulary", help="a GGUF file")
    parser.add_argument("schemas", help="'pydantic', 'random', or lines with a \"schema\" each")
    parser.add_argument("--program", default=Path(__file__).parents[3] / "build/bin/schema_walks")
    parser.add_argument("--walks", type=int, default=10)
    args = parser.parse_args()

    if args.schemas == "pydantic":
        schemas = [model.model_json_schema() for model in MODELS]
    elif args.schemas == "random":
        schemas = [random_schema(random.Random(seed), depth=3) for seed in range(3000)]
    else:
        lines = Path(args.schemas).read_text().splitlines()
        schemas = [json.loads(line)["schema"] for line in lines]
    command = [args.program, args.vocabulary, str(args.walks)]
    output = subprocess.check_output(command, input="\n".join(map(json.dumps, schemas)).encode())

    accepted = replies = invalid = 0
    for index, (schema, line) in enumerate(zip(schemas, output.splitlines(), strict=True)):
        texts = json.loads(line)
        if isinstance(texts, str):
            print(f"refused {index}: {texts[:300]}")
            continue
        accepted += 1
        replies += len(texts)
        for text in texts:
            if message := fault(schema, text):
                invalid += 1
                print(f"INVALID {index}: {text[:200]!a}: {message[:200]!a}")
    print(f"{accepted} of {len(schemas)} schemas accepted; {invalid} of {replies} replies invalid")
    return 1 if invalid else 0


if __name__ == "__main__":
    sys.exit(main())
