"""Many prompts in shared steps."""

from collections.abc import Iterable, Mapping
from typing import Any, SupportsIndex

from isofuse import _native
from isofuse._errors import Error, InvalidInputError
from isofuse._options import native_options
from isofuse._progress import progress_bar
from isofuse._prompts import Prompt, PromptEncoder
from isofuse._results import to_completion


def generate_all(
    model: _native.Model,
    encoder: PromptEncoder,
    prompts: list[Prompt],
    seed: SupportsIndex | Iterable[SupportsIndex],
    options: Mapping[str, Any],
    *,
    cache_scope: str,
    progress: bool | None,
    return_exceptions: bool,
) -> list[Any]:
    """A completion or an error for each prompt. All are checked before any runs."""
    seeds = list(seed) if isinstance(seed, Iterable) else [seed] * len(prompts)
    if len(seeds) != len(prompts):
        raise InvalidInputError(f"there are {len(prompts)} prompts, but {len(seeds)} seeds")
    outcomes: list[Any] = [None] * len(prompts)
    encoded: dict[int, _native.Prompt] = {}
    for index, prompt in enumerate(prompts):
        try:
            encoded[index] = encoder.encode(prompt)
        except Exception as error:
            error.add_note(f"It is prompt {index} of the batch.")
            if not (return_exceptions and isinstance(error, Error)):
                raise
            outcomes[index] = error

    shared = native_options(options)
    requests = [(prompt, {**shared, "seed": seeds[index]}) for index, prompt in encoded.items()]
    with progress_bar(progress, "Generating", len(requests)) as report:
        answers = model.generate(requests, cache_scope, return_exceptions, report)
    for index, answer in zip(encoded, answers, strict=True):
        failed = isinstance(answer, Error)
        outcomes[index] = answer if failed else to_completion(answer, options.get("schema"))
    return outcomes
