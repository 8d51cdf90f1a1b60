#!/usr/bin/env python3
"""Serve a small chat model on loopback, for `--healer-url ... --one-shot`. Needs torch and transformers."""

import argparse
import http.server
import json

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


class Model:
    def __init__(self, name: str, max_tokens: int) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(name)
        self._model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
        self._max_tokens = max_tokens

    def complete(self, messages: list[dict]) -> dict:
        """Greedily, so that a run can be repeated."""
        prompt = self._tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        # A small model goes on to explain its heal, and would be cut off in that.
        whole = self._model.generate(
            **prompt,
            max_new_tokens=self._max_tokens,
            do_sample=False,
            stop_strings="\n```\n",
            tokenizer=self._tokenizer,
        )[0]
        answer = whole[prompt["input_ids"].shape[1] :]
        message = {"role": "assistant", "content": self._tokenizer.decode(answer, skip_special_tokens=True)}
        finish = "length" if len(answer) >= self._max_tokens else "stop"
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": {"total_tokens": len(whole)}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--max-tokens", type=int, default=64, help="of an answer (default: 64)")
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    model = Model(given.model, given.max_tokens)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "tools" in request:
                status, body = 400, {"error": {"message": "this server has no tool calls; add --one-shot"}}
            else:
                status, body = 200, model.complete(request["messages"])
            data = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    with http.server.HTTPServer(("127.0.0.1", given.port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
