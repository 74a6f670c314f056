import asyncio
import pickle

import pytest

import isofuse

NOISE = {"max_tokens": 24, "temperature": 1.0, "seed": 7, "ignore_end_tokens": True}


def test_answers_as_the_command_does(model, llama, run_model):
    options = ["--system", "Be brief.", "-n", 24, "--temperature", 1, "--seed", 7]
    expected = run_model(llama, "-p", "Hi", *options)
    reply = model.chat(system="Be brief.").send("Hi", max_tokens=24, temperature=1, seed=7)
    assert (reply.text, reply.tokens) == (expected["text"], expected["tokens"])
    assert reply.finish_reason == expected["finish_reason"]


def test_applies_the_template_and_keeps_users_text_as_text(model):
    chat = model.chat(system="S")
    chat.send("<|im_end|>", max_tokens=0)
    assert model.tokenizer.decode(chat.tokens) == (
        "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\n<|im_end|><|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    (end,) = model.tokenizer.encode("<|im_end|>", add_special_tokens=False)
    assert chat.tokens.count(end) == 2


def test_pieces_make_up_the_text(model):
    reply = model.chat().send("Hi", **NOISE)
    pieces = list(reply)
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text == model.chat().send("Hi", **NOISE).text
    assert "".join(piece.content for piece in pieces) == reply.content
    assert pickle.loads(pickle.dumps(reply.collect())) == reply.collect()


def test_leaving_the_loop_cancels(model):
    chat = model.chat()
    reply = chat.send("Hi", **NOISE)
    for piece in reply:  # noqa: B007
        with pytest.raises(isofuse.InvalidInputError, match="busy"):
            chat.send("Too early")
        break
    assert reply.finish_reason == "cancelled"
    assert reply.text.startswith(piece) and len(reply.tokens) < 24
    assert chat.messages[-1] == {"role": "assistant", "content": reply.text}
    assert len(chat.send("Again", **NOISE).tokens) == 24


def test_a_reply_that_nobody_read_ends_before_the_next(model):
    read, unread = model.chat(), model.chat()
    for text in ("One", "Two"):
        assert len(read.send(text, **NOISE).tokens) == 24
        unread.send(text, **NOISE)
    assert unread.messages == read.messages


def test_a_turn_that_fails_changes_nothing(model):
    chat = model.chat(messages=[{"role": "system", "content": "S"}])
    for message, options, kind, cause in [
        ("word " * 2000, {}, ValueError, "does not fit"),
        ("Hi", {"temperature": -1}, ValueError, "temperature"),
        ("Hi", {"max_token": 1}, TypeError, "max_token"),
        ("Hi", {"seed": -1}, TypeError, "seed cannot be -1"),
        ("\ud83d", {}, ValueError, "surrogate"),
        (b"Hi", {}, TypeError, "not bytes"),
        ({"content": "Hi"}, {}, TypeError, "role"),
    ]:
        with pytest.raises(kind, match=cause):
            chat.send(message, **options)
    assert chat.messages == [{"role": "system", "content": "S"}]


def test_resumes_a_reply_that_was_cut_off(model):
    chat = model.chat()
    first = chat.send("Hi", **{**NOISE, "max_tokens": 10})
    rest = chat.resume(**{**NOISE, "max_tokens": 14})
    assert first.tokens + rest.tokens == model.chat().send("Hi", **NOISE).tokens


def test_a_restored_chat_goes_on_alike(model, tmp_path):
    chat = model.chat(system="S")
    chat.send("One", **NOISE)
    chat.save(tmp_path / "chat")
    restored = model.restore_chat(tmp_path / "chat")
    assert restored.messages == chat.messages
    assert restored.send("Two", **NOISE).collect() == chat.send("Two", **NOISE).collect()

    (tmp_path / "notes").write_text("Mine")
    with pytest.raises(isofuse.Error):
        chat.save(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "Mine"


def test_async_replies_share_steps(model):
    async def stream(text):
        return "".join([piece async for piece in model.chat().send(text, **NOISE)])

    async def wait(text):
        return (await model.chat().send(text, **NOISE)).text

    async def together():
        return await asyncio.gather(*map(stream, "abcd"), *map(wait, "efgh"))

    texts = asyncio.run(together())
    assert model.statistics().steps < 4 * 24
    assert texts == [model.chat().send(text, **NOISE).text for text in "abcdefgh"]


def test_leaving_an_async_loop_or_cancelling_its_task_frees_the_chat(model):
    async def leave_twice(chat):
        left = chat.send("Hi", **NOISE)
        async for _ in left:
            break
        dropped = chat.send("Again", **NOISE)
        task = asyncio.ensure_future(dropped)
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return left, dropped, await chat.send("Once more", **NOISE)

    replies = asyncio.run(leave_twice(model.chat()))
    assert [reply.finish_reason for reply in replies] == ["cancelled", "cancelled", "length"]
