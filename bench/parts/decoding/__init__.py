"""Decoders that generate text: their files, the engines that run them, and their perplexity."""
