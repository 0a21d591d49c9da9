#!/usr/bin/env python3
"""Streams a reply to each line of the standard input. One state keeps the whole conversation."""

import sys
from collections.abc import Iterator

from decoder import SYSTEM, Decoder, Text, argument_parser

import pliant


def messages() -> Iterator[str]:
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "")
        except EOFError:
            return
        if line.strip():
            yield line.strip()


def main() -> None:
    parser = argument_parser(__doc__, tokens=200)
    parser.add_argument("--system", default=SYSTEM, help="the system message")
    arguments = parser.parse_args()

    decoder = Decoder(arguments.folder)
    chat = Text(decoder.start_chat(arguments.system), [])
    for message in messages():
        length, unread = chat.state.length, chat.unread
        chat.unread = unread + decoder.question(message)  # Earlier turns are not read again.
        try:
            for piece in decoder.stream(chat, arguments.tokens):
                print(piece, end="", flush=True)
        except (KeyboardInterrupt, pliant.InvalidArgumentError) as reason:
            # The user stopped the reply, or the chat has grown longer than the model allows.
            chat.state.truncate(length)
            chat.unread = unread
            print(f"\n[This turn is forgotten: {str(reason) or 'stopped'}]", file=sys.stderr)
        print(flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print()
    except pliant.Error as error:
        raise SystemExit(f"error: {error}") from None
