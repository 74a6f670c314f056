import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import isofuse

LONG = 30_000
ENDLESS = {"ignore_end_tokens": True}


@pytest.fixture
def model(llama):
    return isofuse.Model(llama, backend="cpu", threads=1, context=LONG + 100, prefill_chunk=32)


def once_running(model, action):
    """Acts from another thread, which it can do only if the call has released the GIL."""

    def wait_and_act():
        for _ in range(2000):
            if model.statistics().steps >= 3:
                return action()
            time.sleep(0.005)

    pool = ThreadPoolExecutor()
    pool.submit(wait_and_act)
    return pool


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.chat().send("Hi", **ENDLESS).text,
        lambda model: list(model.chat().send("Hi", **ENDLESS)),
        lambda model: list(model.session([5] * LONG).generate()),
        lambda model: model.session([5] * LONG).logits(),
        lambda model: model.generate(["Hi"] * 100, **ENDLESS),
        lambda model: model.score([5], [[6] * LONG] * 3),
    ],
    ids=["collect", "stream", "prefill", "logits", "generate", "score"],
)
def test_ctrl_c_stops_a_call_and_leaves_the_model_usable(model, call):
    interrupter = once_running(model, lambda: os.kill(os.getpid(), signal.SIGINT))
    with interrupter, pytest.raises(KeyboardInterrupt):
        call(model)
    assert model.statistics().computed_tokens < LONG / 2
    assert len(model.generate("Hi", max_tokens=3, **ENDLESS).tokens) == 3


def test_ctrl_c_stops_embedding(fixtures):
    model = isofuse.Model(fixtures / "retrieval/bert", backend="cpu", threads=1)
    interrupter = once_running(model, lambda: os.kill(os.getpid(), signal.SIGINT))
    with interrupter, pytest.raises(KeyboardInterrupt):
        model.embed(["Permission is hereby granted"] * LONG)
    assert model.statistics().computed_tokens < 6 * LONG


def test_another_thread_can_cancel(model):
    reply = model.chat().send("Hi", **ENDLESS)
    with once_running(model, reply.cancel):
        assert reply.finish_reason == "cancelled"


def test_threads_that_share_a_session_take_turns(model):
    session = model.session([5])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: session.score([6, 7]), range(100)))
    assert session.tokens == [5] + [6, 7] * 100


def test_python_exits_cleanly_during_a_daemons_call(llama):
    script = """if True:
        import isofuse, sys, threading, time
        model = isofuse.Model(sys.argv[1], backend="cpu", context=30000)
        reply = model.chat().send("Hi", ignore_end_tokens=True)
        threading.Thread(target=list, args=[reply], daemon=True).start()
        time.sleep(0.1)"""
    ended = subprocess.run([sys.executable, "-c", script, llama], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
