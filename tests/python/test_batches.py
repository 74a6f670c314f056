import numpy as np
import pytest

import isofuse

DRAW = {"max_tokens": 12, "temperature": 0.8, "top_logprobs": 2, "ignore_end_tokens": True}


def test_a_batch_gives_each_prompt_its_own_bits_in_shared_steps(llama):
    model = isofuse.Model(llama, backend="cpu", threads=1, cache_tokens=8192)
    prompts = [f"Question {i}" for i in range(70)]
    replies = model.generate(np.array(prompts), seed=np.arange(70), system="S", **DRAW)
    assert model.statistics().steps < 70
    for seed in (0, 33, 69):
        alone = model.chat(system="S").send(prompts[seed], seed=seed, **DRAW)
        assert replies[seed] == alone.collect()
    assert [len(top) for top in replies[0].top_logprobs] == [2] * 12


def test_prompts_are_text_messages_or_ids(model):
    messages = [{"role": "user", "content": "Hi"}]
    ids = model.tokenizer.encode_chat(messages)
    expected = model.generate("Hi", **DRAW)
    assert model.generate(["Hi", messages, ids, np.array(ids)], **DRAW) == [expected] * 4
    raw = model.session("Hi").generate(**DRAW).collect()
    assert model.generate("Hi", raw=True, **DRAW) == raw != expected
    assert model.generate([]) == []


def test_a_wrong_prompt_is_named_before_any_runs(model):
    for wrong in ("word " * 2000, [320], [2**40], []):
        with pytest.raises(isofuse.InvalidInputError, match="prompt 1 of"):
            model.generate(["Hi", wrong])
    with pytest.raises(ValueError, match="2 prompts, but 1 seeds"):
        model.generate(["a", "b"], seed=[1])
    with pytest.raises(ValueError, match="system"):
        model.generate("a", raw=True, system="S")
    with pytest.raises(ValueError, match="top_p"):
        model.generate(["a", "b"], top_p=2)
    assert model.statistics().steps == 0


def test_failures_can_take_their_prompts_places(model):
    wrong, right = model.generate([[320], "Hi"], return_exceptions=True, **DRAW)
    assert isinstance(wrong, isofuse.InvalidInputError)
    assert right == model.generate("Hi", **DRAW)
    (late,) = model.generate(["Hi"], return_exceptions=True, top_p=2)
    assert isinstance(late, isofuse.InvalidInputError)


def test_shows_progress_if_asked(model, capfd):
    model.generate(["a"] * 3, max_tokens=2)
    assert capfd.readouterr() == ("", "")
    model.generate(["a"] * 3, max_tokens=2, progress=True)
    assert "3/3" in capfd.readouterr().err
