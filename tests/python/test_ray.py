import json
import os
import runpy
import signal
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/ray_batch.py"
LINES = 256


@pytest.fixture
def example(tmp_path, monkeypatch):
    """With a cluster that keeps to the loopback interface."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On Linux too.
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # Without this file, Ray asks the clouds' metadata services where it is.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    import ray  # It reads the first variable now.

    ray.init("local", num_cpus=4, num_gpus=0, include_dashboard=False, object_store_memory=10**8)
    yield runpy.run_path(str(EXAMPLE))
    ray.shutdown()


def test_replicas_and_their_deaths_change_nothing(example, fixtures, tmp_path, monkeypatch):
    lines = [json.dumps({"id": i, "prompt": f"Question {i}"}) + "\n" for i in range(LINES)]
    (tmp_path / "prompts.jsonl").write_text("".join(lines))
    death = tmp_path / "died"

    class Mortal(example["Replica"]):
        def __call__(self, batch):
            answers = super().__call__(batch)
            if LINES // 2 in batch["id"] and not death.exists():
                death.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return answers

    def run(name, replica, replicas):
        model = fixtures / "models/llama-q4_k_m.gguf"
        words = [model, tmp_path / "prompts.jsonl", tmp_path / name, "--replicas", replicas]
        monkeypatch.setattr(sys, "argv", ["ray_batch.py", *map(str, words)])
        example["main"](replica)
        files = (tmp_path / name).iterdir()
        return sorted(line for file in files for line in file.read_bytes().splitlines())

    alone = run("alone", example["Replica"], 1)
    assert sorted(json.loads(line)["id"] for line in alone) == list(range(LINES))
    assert len({json.loads(line)["logprob"] for line in alone}) > LINES / 2
    assert run("pair", example["Replica"], 2) == alone
    assert run("killed", Mortal, 2) == alone
    assert death.exists()
