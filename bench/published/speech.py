"""Speech for the audio models, spoken by a Piper voice, and its spectrograms."""

from pathlib import Path

import numpy as np

from parts.harness.pliant_cli import Array
from published import text_calls
from published.reference import Reference, fetched

VOICE = "piper-ljspeech"
VOICE_RATE = 22050
FILE = "speech.npy"
HISS = 1e-3  # As a microphone has. The logarithm of pure silence would only measure rounding.


def record(folder: Path) -> None:
    voice = Reference(folder, VOICE)
    parts = []
    for text in text_calls.PHONEMES:
        parts += [voice.run(text_calls.piper_inputs(voice, [text]))[0].ravel()]
        parts += [np.zeros(VOICE_RATE // 3, np.float32)]
    sound = np.concatenate(parts)
    np.save(folder / FILE, 0.7 * sound / np.abs(sound).max())


def clips(folder: Path, count: int, samples: int, rate: int = 16000, seed: int = 0) -> Array:
    """[count, samples]. Each seed and row starts at another place, and the recording repeats."""
    sound = np.load(fetched(folder / FILE))
    sound = np.fft.irfft(np.fft.rfft(sound), len(sound) * rate // VOICE_RATE) * rate / VOICE_RATE
    rows = [np.resize(np.roll(sound, -(seed + row) * 2 * rate), samples) for row in range(count)]
    hiss = HISS * np.random.default_rng(seed).standard_normal((count, samples))
    return (np.array(rows) + hiss).astype(np.float32)


def power(sound: Array, window: int, hop: int) -> Array:
    """From [..., samples] to [..., frames, window // 2 + 1]."""
    frames = np.lib.stride_tricks.sliding_window_view(sound, window, axis=-1)[..., ::hop, :]
    return np.asarray(np.abs(np.fft.rfft(frames * np.hanning(window))) ** 2, np.float32)


def mel_levels(sound: Array, window: int, hop: int, bands: int, rate: int = 16000) -> Array:
    """[..., frames, bands], in -1..1 for the 80 dB under the loudest, as speechmos scales them."""
    mels = np.log1p(np.fft.rfftfreq(window, 1 / rate) / 700)
    distance = mels[:, None] / mels[-1] * (bands + 1) - np.arange(1, bands + 1)
    energy = power(sound, window, hop) @ np.maximum(0, 1 - np.abs(distance))
    return np.asarray(np.log10(np.maximum(energy / energy.max(), 1e-8)) / 4 + 1, np.float32)
