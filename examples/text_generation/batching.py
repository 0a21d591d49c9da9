#!/usr/bin/env python3
"""Answers each line of the standard input, several at once, by continuous batching.

A question joins the running batch as soon as it has arrived and there is room, and leaves when its
answer ends. Each answer is then printed as a line of JSON.
"""

import json
import queue
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from decoder import SYSTEM, Decoder, Text, argument_parser, positive

import pliant


@dataclass
class Request:
    question: str
    text: Text
    first_step: int
    answer: list[int] = field(default_factory=list)


class Batch:
    """The requests that are being answered."""

    def __init__(self, decoder: Decoder, system: str, tokens: int, chunk: int) -> None:
        self._decoder, self._tokens, self._chunk = decoder, tokens, chunk
        self._start = decoder.start_chat(system)  # It is read once, and copied for each request.
        self._steps = 0
        self.requests: list[Request] = []

    def add(self, question: str) -> None:
        text = Text(self._start.copy(), self._decoder.question(question))
        self.requests.append(Request(question, text, self._steps + 1))

    def step(self) -> Iterator[dict[str, object]]:
        """One call takes a token of each answer, and a chunk of each new question.

        Yields a report on each request that has ended.
        """
        self._steps += 1
        try:
            yield from self._advance(self.requests.copy())
        except pliant.InvalidArgumentError:
            # One has grown longer than the model allows. No state has changed, so try each alone.
            for request in self.requests.copy():
                try:
                    yield from self._advance([request])
                except pliant.InvalidArgumentError as error:
                    yield self._finish(request) | {"error": str(error)}

    def _advance(self, requests: list[Request]) -> Iterator[dict[str, object]]:
        tokens = self._decoder.advance([each.text for each in requests], self._chunk)
        for request, token in zip(requests, tokens, strict=True):
            if token not in (None, self._decoder.end):
                request.answer += request.text.unread
            if token == self._decoder.end or len(request.answer) == self._tokens:
                yield self._finish(request)

    def _finish(self, request: Request) -> dict[str, object]:
        self.requests.remove(request)
        return {
            "question": request.question,
            "answer": self._decoder.tokenizer.decode(request.answer),
            "steps": [request.first_step, self._steps],
        }


def read_questions(questions: queue.SimpleQueue[str | None]) -> None:
    """None marks their end."""
    try:
        for line in filter(str.strip, sys.stdin):
            questions.put(line.strip())
    finally:
        questions.put(None)


def main() -> None:
    parser = argument_parser(__doc__, tokens=200)
    add = parser.add_argument
    add("--system", default=SYSTEM, help="the system message")
    add("--slots", type=positive, default=16, help="the most requests at once (default: 16)")
    add("--chunk", type=positive, default=64, help="a question's tokens in a step (default: 64)")
    arguments = parser.parse_args()

    questions: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    threading.Thread(target=read_questions, args=[questions], daemon=True).start()
    batch = Batch(Decoder(arguments.folder), arguments.system, arguments.tokens, arguments.chunk)
    is_open = True
    while is_open or batch.requests:
        has_room = is_open and len(batch.requests) < arguments.slots
        # It waits for a question only when there is nothing else to do.
        if has_room and not (batch.requests and questions.empty()):
            if (question := questions.get()) is None:
                is_open = False
            else:
                batch.add(question)
        else:
            for report in batch.step():
                print(json.dumps(report, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    try:
        main()
    except pliant.Error as error:
        raise SystemExit(f"error: {error}") from None
