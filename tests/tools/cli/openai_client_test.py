"""openai_client_test.py RUN_MODEL: `run-model serve` through OpenAI's own client."""

import json
import subprocess
import sys
import unittest
from pathlib import Path
from typing import Literal

import openai
import pydantic

RUN_MODEL = sys.argv.pop()
FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
HELLO = [{"role": "user", "content": "Hi"}]


def serve(model, *options):
    command = [RUN_MODEL, "serve", FIXTURES / "models" / model, "--port", "0", "--threads", "1"]
    server = subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True)
    unittest.addModuleCleanup(server.communicate)
    unittest.addModuleCleanup(server.terminate)
    url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
    direct = openai.DefaultHttpxClient(trust_env=False)
    client = openai.OpenAI(base_url=url, api_key="none", max_retries=0, http_client=direct)
    unittest.addModuleCleanup(client.close)
    return client


class Order(pydantic.BaseModel):
    size: Literal["small", "large"]
    hot: bool


class Client(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.client = serve("llama", "--chat-template", FIXTURES / "templates/calls-in-tags.jinja")
        cls.chat = cls.client.chat.completions
        cls.model = cls.client.models.list().data[0].id

    def test_a_stream_adds_up_to_the_whole(self):
        request = {"model": self.model, "messages": HELLO, "max_tokens": 12, "seed": 5, "n": 2}
        request |= {"temperature": 1, "logprobs": True}
        whole = self.chat.create(**request)
        usage = {"include_usage": True}
        with self.chat.stream(**request, stream_options=usage) as stream:
            streamed = stream.until_done().current_completion_snapshot
        self.assertEqual(streamed.usage, whole.usage)
        for ours, theirs in zip(streamed.choices, whole.choices, strict=True):
            self.assertEqual(ours.message.content, theirs.message.content)
            self.assertEqual(ours.logprobs.content, theirs.logprobs.content)

    def test_the_choices_of_a_stream_open_once_and_in_order(self):
        request = {"model": self.model, "messages": HELLO, "max_tokens": 2, "n": 16}
        for _ in range(10):
            chunks = self.chat.create(**request, stream=True)
            opened = [one.index for chunk in chunks for one in chunk.choices if one.delta.role]
            self.assertEqual(opened, list(range(16)))

    def test_parse_gives_a_pydantic_model(self):
        reply = self.chat.parse(model=self.model, messages=HELLO, response_format=Order)
        self.assertIsInstance(reply.choices[0].message.parsed, Order)

    def test_a_tool_loop(self):
        request = {"model": self.model, "tools": [openai.pydantic_function_tool(Order)], "seed": 1}
        forced = dict(request, messages=HELLO, tool_choice="required", parallel_tool_calls=False)
        first = self.chat.create(**forced)
        self.assertEqual(first.choices[0].finish_reason, "tool_calls")
        (call,) = first.choices[0].message.tool_calls
        order = Order.model_validate_json(call.function.arguments)
        with self.chat.stream(**forced) as stream:
            (streamed,) = stream.get_final_completion().choices[0].message.tool_calls
        self.assertEqual(streamed.function.parsed_arguments, order)

        result = {"role": "tool", "tool_call_id": call.id, "content": "Done."}
        history = [*HELLO, first.choices[0].message, result]
        second = self.chat.create(**request, messages=history, tool_choice="none", max_tokens=4)
        called = json.dumps({"name": "Order", "arguments": json.loads(call.function.arguments)})
        turns = [
            ("system", "Order "),
            ("user", "Hi"),
            ("assistant", f"<tool_call>\n{called}\n</tool_call>"),
            ("tool", "Done."),
        ]
        text = "".join(f"<|im_start|>{role}\n{said}<|im_end|>\n" for role, said in turns)
        plain = self.client.completions.create(
            model=self.model, prompt=text + "<|im_start|>assistant\n", max_tokens=4
        )
        self.assertEqual(second.usage.prompt_tokens, plain.usage.prompt_tokens)

    def test_errors_are_the_clients_own(self):
        with self.assertRaises(openai.BadRequestError) as raised:
            self.client.completions.create(model=self.model, prompt="? " * 2000)
        self.assertEqual(raised.exception.code, "context_length_exceeded")

    def test_a_transcription_is_that_of_the_command(self):
        recording = FIXTURES / "speech/sentence.m4a"
        command = [RUN_MODEL, "transcribe", FIXTURES / "models/whisper", recording]
        expected = subprocess.check_output([*command, "--format", "srt"], stderr=subprocess.DEVNULL)
        transcriptions = serve("whisper").audio.transcriptions
        subtitles = transcriptions.create(model="whisper", file=recording, response_format="srt")
        self.assertEqual(subtitles, expected.decode())
        with self.assertRaisesRegex(openai.BadRequestError, "prompt"):
            transcriptions.create(model="whisper", file=recording, prompt="Names")


if __name__ == "__main__":
    unittest.main()
