"""Answers prompts on several replicas of a model, with Ray Data.

Each line of the input is JSON with a "prompt" and a whole number "id", which is also its seed. An
answer depends on its line alone, so neither the number of replicas nor the loss of one changes it.
"""

import argparse
from typing import Any

import ray

import isofuse


class Replica:
    def __init__(self, model: str, threads: int) -> None:
        self.model = isofuse.Model(model, threads=threads)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        replies = self.model.generate(batch["prompt"], seed=batch["id"], max_tokens=100)
        texts = [reply.text for reply in replies]
        return {**batch, "text": texts, "logprob": [sum(reply.logprobs) for reply in replies]}


def main(replica: type[Replica] = Replica) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("prompts", help="a file of JSON lines, or a folder of such files")
    parser.add_argument("results", help="a new folder")
    parser.add_argument("--replicas", type=int, default=1)
    parser.add_argument("--cpus", type=int, default=1, help="for each replica")
    parser.add_argument("--gpus", type=int, default=0, help="for each replica")
    args = parser.parse_args()

    prompts = ray.data.read_json(args.prompts).repartition(target_num_rows_per_block=64)
    answers = prompts.map_batches(
        replica,
        fn_constructor_args=(args.model, args.cpus),
        compute=ray.data.ActorPoolStrategy(size=args.replicas),
        batch_size=64,
        num_cpus=args.cpus,
        num_gpus=args.gpus,
    )
    answers.write_json(args.results, mode="error")


if __name__ == "__main__":
    main()
