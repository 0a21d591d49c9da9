#!/usr/bin/env python3
"""Continues a text greedily, with a state that keeps the decoder's keys and values."""

from decoder import Decoder, Text, argument_parser

import pliant


def main() -> None:
    parser = argument_parser(__doc__, tokens=40)
    parser.add_argument("prompt", nargs="?", default="The old lighthouse keeper had one rule:")
    arguments = parser.parse_intermixed_args()
    if not arguments.prompt:
        parser.error("the prompt is empty")

    decoder = Decoder(arguments.folder)
    text = Text(decoder.model.state(), decoder.encode(arguments.prompt))
    print(arguments.prompt, end="", flush=True)
    for piece in decoder.stream(text, arguments.tokens):
        print(piece, end="", flush=True)
    print()


if __name__ == "__main__":
    try:
        main()
    except pliant.Error as error:
        raise SystemExit(f"error: {error}") from None
