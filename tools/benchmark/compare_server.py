#!/usr/bin/env python3
"""Times `run-model serve` and llama-server under clients that come and go. Needs aiohttp.

Each client streams one completion after another, with prompts of 8 to 56 tokens and replies of half
to one and a half times --reply. It fails unless a reply of each has the tokens and
log-probabilities that it has alone.
"""

import argparse
import asyncio
import contextlib
import json
import random
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
from engines import run_for_json
from make_model import ensure_model


@dataclass
class Reply:
    request: dict[str, Any]
    asked: float
    arrivals: list[float] = field(default_factory=list)  # Of each token.
    bits: list[tuple[str, float]] = field(default_factory=list)


@contextlib.asynccontextmanager
async def serving(command: list[str]) -> AsyncIterator[aiohttp.ClientSession]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen([*command, "--port", str(port)], stderr=subprocess.DEVNULL)
    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    try:
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=connector) as http:
            while not await is_healthy(http):
                if server.poll() is not None:
                    sys.exit(f"{' '.join(command)} ended with status {server.returncode}")
                await asyncio.sleep(0.1)
            yield http
    finally:
        server.kill()
        server.wait()


async def is_healthy(http: aiohttp.ClientSession) -> bool:
    with contextlib.suppress(aiohttp.ClientError):
        async with http.get("/health") as response:
            return bool(response.ok)
    return False


async def stream(http: aiohttp.ClientSession, reply: Reply) -> None:
    async with http.post("/v1/completions", json=reply.request, raise_for_status=True) as response:
        async for line in response.content:
            for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else ():
                reply.arrivals += [time.perf_counter()] * choice["text"].count(" ")
                if scores := choice.get("logprobs"):
                    reply.bits += zip(scores["tokens"], scores["token_logprobs"], strict=True)


async def keep_asking(
    http: aiohttp.ClientSession, seed: int, replies: list[Reply], mean: int
) -> None:
    rng = random.Random(seed)
    while True:
        # A short first reply puts the clients out of step at once.
        lengths = (mean // 2, mean * 3 // 2) if replies else (1, mean)
        request = {
            "prompt": [rng.randrange(300, 30_000) for _ in range(rng.randint(8, 56))],
            "max_tokens": rng.randint(*lengths),
            "temperature": 0.8,
            "seed": rng.randrange(1 << 30),
            "ignore_eos": True,
            "logprobs": 0,
            "stream": True,
        }
        replies.append(Reply(request, time.perf_counter()))
        await stream(http, replies[-1])


async def crowd(http: aiohttp.ClientSession, name: str, args: argparse.Namespace) -> list[Reply]:
    """Prints what the clients saw after warming up, and returns a reply of each."""
    clients: list[list[Reply]] = [[] for _ in range(args.clients)]
    tasks = [
        asyncio.create_task(keep_asking(http, *client, args.reply)) for client in enumerate(clients)
    ]
    start = time.perf_counter() + args.warm_up
    failed, _ = await asyncio.wait(
        tasks, timeout=args.warm_up + args.seconds, return_when="FIRST_EXCEPTION"
    )
    for task in failed:
        task.result()
    for task in tasks:
        task.cancel()
    replies = [reply for client in clients for reply in client if reply.arrivals]
    tokens = sum(0 <= at - start < args.seconds for reply in replies for at in reply.arrivals)
    waits = [reply.arrivals[0] - reply.asked for reply in replies if reply.asked > start]
    print(
        f"{name}: {tokens / args.seconds:,.0f} tokens/s; first token after "
        f"{statistics.median(waits) * 1e3:.0f} ms at the median and {max(waits) * 1e3:.0f} at most",
        flush=True,
    )
    return [max(client, key=lambda reply: len(reply.bits)) for client in clients]


async def is_same_alone(http: aiohttp.ClientSession, reply: Reply, most_tokens: int | None) -> bool:
    wanted = reply.bits[:most_tokens]
    alone = Reply(reply.request | {"max_tokens": len(wanted)}, 0)
    await stream(http, alone)
    return bool(wanted) and alone.bits == wanted


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", help="the run-model program")
    parser.add_argument("llama_server", nargs="?", help="llama.cpp's llama-server")
    parser.add_argument("--models", type=Path, required=True, help="a folder to keep models in")
    parser.add_argument("--model", default="llama-3.1-8b")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--reply", type=int, default=512, help="its mean number of tokens")
    parser.add_argument("--warm-up", type=float, default=3, help="seconds that are not counted")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--alone", type=int, help="the most tokens of a reply to compare")
    args = parser.parse_args()
    path = str(ensure_model(args.model, "q4_k_m", args.models, vocabulary=True))
    context = 2 * args.reply
    clients, cache = str(args.clients), str(args.clients * context)
    # Long replies are met more often, so the mean depth lies past the middle of a reply.
    depth = 32 + args.reply * 13 // 24

    batch = f"--json -p 0 -r 2 -n 128 -d {max(depth - 64, 0)} --batch {clients}".split()
    rate = run_for_json([args.run_model, "bench", path, *batch])["decode_tokens_per_s"]
    print(f"run-model bench: {rate:,.0f} tokens/s", flush=True)
    sizes = ["--parallel", clients, "--context", str(context), "--cache-tokens", cache]
    async with serving([args.run_model, "serve", path, *sizes]) as http:
        replies = await crowd(http, "run-model serve", args)
        same = sum([await is_same_alone(http, reply, args.alone) for reply in replies])
    print(f"{same} of {len(replies)} replies have the bits that they have alone", flush=True)
    if args.llama_server:
        sizes = ["-np", clients, "-c", cache, "-fa", "1", "-ub", "2048"]
        async with serving([args.llama_server, "-m", path, *sizes]) as http:
            await crowd(http, "llama-server", args)
    return 0 if same == len(replies) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
