import numpy as np
import pytest
from safetensors.numpy import load_file

import isofuse


@pytest.fixture
def reference(fixtures):
    """Tokens, and transformers' logits after each."""
    expected = load_file(fixtures / "models/expected/llama.safetensors")
    return expected["tokens"].astype(int), expected["logits"]


def relative_error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def test_logits_are_those_of_transformers(model, reference):
    tokens, logits = reference
    got = model.session(tokens).logits()
    assert got.dtype == np.float32 and got.flags.writeable
    assert relative_error(got, logits[-1]) < 1e-2


def test_an_adapters_logits_are_those_of_peft(llama, fixtures):
    expected = load_file(fixtures / "models/expected/llama+lora.safetensors")
    tuned = isofuse.Model(llama, backend="cpu", lora=fixtures / "models/adapters/llama")
    got = tuned.session(expected["tokens"].astype(int)).logits()
    assert relative_error(got, expected["logits"][-1]) < 1e-2


def test_scores_are_those_of_transformers(model, reference):
    tokens, logits = reference
    logprobs = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    every = model.score(tokens[:9], [[token] for token in range(320)])
    assert relative_error(every, logprobs[8]) < 1e-2
    (rest,) = model.score_tokens(tokens[:9], [tokens[9:]])
    assert relative_error(rest, logprobs[np.arange(8, len(tokens) - 1), tokens[9:]]) < 1e-2
    assert model.score(tokens[:9], [tokens[9:], []]) == pytest.approx([rest.sum(), 0])


def test_scoring_gives_the_bits_that_generating_reported(model):
    replies = model.generate(["Once"] * 5, raw=True, seed=range(5), temperature=1, max_tokens=9)
    rows = model.score_tokens("Once", [reply.tokens for reply in replies])
    assert [row.tolist() for row in rows] == [reply.logprobs for reply in replies]
    assert (
        model.score_tokens("Once", [" a"])[0].tolist() == model.session("Once").score(" a").tolist()
    )


def test_refuses_wrong_continuations(model):
    with pytest.raises(TypeError, match="has to be a list"):
        model.score("Once", " upon")
    with pytest.raises(isofuse.InvalidInputError, match="context"):
        model.score("Once", [" a", " word" * 2000])
    assert model.score("Once", []).shape == (0,)


def test_a_session_depends_on_its_tokens_alone(model, reference, tmp_path):
    tokens = reference[0].tolist()
    session = model.session(tokens[:20])
    session.prefill()
    expected = session.logits()
    session.save(tmp_path / "session")
    fork = session.fork()
    reply = session.generate(max_tokens=5)
    assert session.tokens == tokens[:20] + reply.tokens
    session.rewind(20)
    assigned = model.session(tokens)
    assigned.assign(tokens[:20])
    for other in (session, fork, assigned, model.restore_session(tmp_path / "session")):
        assert other.logits().tobytes() == expected.tobytes()
