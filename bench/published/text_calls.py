"""Calls of the models that read text, phonemes or the bytes of a file."""

# The texts below are in other alphabets, whose letters the linter takes for misspelt Latin ones.
# ruff: noqa: RUF001

import argparse
import json
import string
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from skimage import data
from tokenizers import Tokenizer

from parts.harness.pliant_cli import Array, Inputs
from parts.models import sentences
from published.reference import Reference, fetched

ENGLISH = [
    "Good morning.",
    "The ferry leaves at seven, unless the fog has not lifted.",
    "Why does bread rise more slowly in a cold kitchen?",
    "After the storm, we counted forty fallen trees along the river, and went home before dark.",
]
# The same sentences, in the notation of eSpeak NG.
PHONEMES = [
    "ɡˈʊd mˈɔːɹnɪŋ.",
    "ðə fˈɛɹi lˈiːvz æt sˈɛvən, ʌnlˈɛs ðə fˈɑːɡ hæz nˌɑːt lˈɪftᵻd.",
    "wˈaɪ dʌz bɹˈɛd ɹˈaɪz mˈoːɹ slˈoʊli ɪn ɐ kˈoʊld kˈɪtʃən?",
    "ˈæftɚ ðə stˈɔːɹm, wiː kˈaʊntᵻd fˈɔːɹɾi fˈɔːlən tɹˈiːz ɐlˈɔŋ ðə ɹˈɪvɚ, "
    "ænd wɛnt hˈoʊm bᵻfˈoːɹ dˈɑːɹk.",
]
ARABIC = ["صباح الخير", "ذهب الولد إلى المدرسة في الصباح، ثم عاد إلى البيت قبل الظلام."]
HEBREW = ["בוקר טוב", "הילד הלך לבית הספר בבוקר, וחזר הביתה לפני החושך."]

# A character's id is its position. The placeholders stand for ids that these texts do not use.
ARABIC_IDS = "_ " + "#" * 6 + "." + "#" * 6 + "،##"
ARABIC_IDS += "".join(map(chr, [*range(0x621, 0x63B), *range(0x641, 0x64B)]))
HEBREW_IDS = "#### !\"'(),-.:;?" + "".join(map(chr, range(0x5D0, 0x5EB)))

KOKORO_VOICES = "kokoro-voices.npz"
MAGIKA_HALF = 1024  # It reads this many bytes at each end of a file.
MAGIKA_PADDING = 256


def padded(rows: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """The rows with zeros after them, and their lengths."""
    batch = sentences.pad([list(row) for row in rows])
    return batch["input_ids"], batch["attention_mask"].sum(axis=1)


def settings_path(model: Reference) -> Path:
    return fetched(model.path.with_suffix(".json"))


def sentence_batches(model: Reference) -> Iterator[Inputs]:
    settings = Tokenizer.from_file(settings_path(model))
    settings.padding = settings.truncation = None
    tokenizer = settings.compile()
    for texts in [ENGLISH[:1], ENGLISH, [" ".join(ENGLISH * 5), ENGLISH[1]]]:
        yield sentences.pad([tokenizer.encode(text).ids for text in texts])


def piper_inputs(model: Reference, texts: Sequence[str], slowness: float = 1) -> Inputs:
    """Both scales of noise are 0, which multiplies the file's random numbers away."""
    table = json.loads(settings_path(model).read_text())["phoneme_id_map"]
    rows = [[table[each][0] for each in f"^_{'_'.join(text)}_$"] for text in texts]
    return model.inputs(*padded(rows), np.array([0, slowness, 0], np.float32))


def piper(model: Reference) -> Iterator[Inputs]:
    yield piper_inputs(model, PHONEMES[:1])
    yield piper_inputs(model, PHONEMES[1:2])
    yield piper_inputs(model, [PHONEMES[2], PHONEMES[0]], slowness=1.2)


def kokoro(model: Reference) -> Iterator[Inputs]:
    """A voice has a style for each length. Made-up styles give noise that is far out of range."""
    table = json.loads(settings_path(model).read_text())["model"]["vocab"]
    voices = np.load(fetched(model.folder / KOKORO_VOICES))
    for k, (voice, speed) in enumerate([("jf_alpha", 1), ("jf_alpha", 1), ("jm_kumo", 1.3)]):
        text = PHONEMES[k]
        ids = np.array([[0, *(table[each] for each in text), 0]], np.int64)
        yield model.inputs(ids, voices[voice][len(text)], np.array([speed], np.float32))


def diacritics_batches(texts: Sequence[str], ids: str) -> Iterator[tuple[Array, Array]]:
    for batch in [texts[:1], texts, [" ".join([texts[1]] * 4)]]:
        yield padded([[ids.index(each) for each in text] for text in batch])


def arabic(model: Reference) -> Iterator[Inputs]:
    for ids, lengths in diacritics_batches(ARABIC, ARABIC_IDS):
        yield model.inputs(ids, (ids != 0).astype(np.int64), lengths)  # A hint of 1 is no mark.


def hebrew(model: Reference) -> Iterator[Inputs]:
    for ids, _ in diacritics_batches(HEBREW, HEBREW_IDS):
        yield model.inputs(ids.astype(np.float32))


def file_ends(content: bytes) -> list[int]:
    padding = [MAGIKA_PADDING] * 2 * max(0, MAGIKA_HALF - len(content))
    return [*content[:MAGIKA_HALF], *padding, *content[-MAGIKA_HALF:]]


def files(model: Reference) -> Iterator[Inputs]:
    paths = [Path(argparse.__file__), Path(string.__file__), model.path]
    paths += [Path(data.data_dir) / name for name in ["page.png", "rocket.jpg"]]
    contents = [path.read_bytes() for path in paths]
    contents += [" ".join(ENGLISH).encode(), json.dumps({"lines": ENGLISH}).encode()]
    for batch in [contents[:1], contents[3:5], contents]:
        yield model.inputs(np.array([file_ends(each) for each in batch], np.int32))
