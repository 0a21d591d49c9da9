"""Calls of the models that read sound, or features that an earlier model made of it."""

from collections.abc import Iterator

import numpy as np

from parts.harness.pliant_cli import Array, Inputs
from published import speech
from published.reference import Calls, Reference

# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]
PCM_SCALE = np.float32(32767)


def zeros(*dims: int) -> Array:
    return np.zeros(dims, np.float32)


def waveforms(*sizes: tuple[int, int], rate: int = 16000, pcm: bool = False) -> Calls:
    """One call for each batch and count of samples. `pcm` gives the range of 16-bit integers."""

    def calls(model: Reference) -> Iterator[Inputs]:
        for seed, size in enumerate(sizes):
            sound = speech.clips(model.folder, *size, rate, seed)
            yield model.inputs(sound * PCM_SCALE if pcm else sound)

    return calls


def with_lengths(rate: int = 16000) -> Calls:
    """Batches in which each row is shorter than the one before."""

    def calls(model: Reference) -> Iterator[Inputs]:
        for seed, (count, samples) in enumerate([(1, rate // 2), (3, 2 * rate + 7), (1, 9 * rate)]):
            lengths = samples - np.arange(count) * samples // 4
            sound = speech.clips(model.folder, count, samples, rate, seed)
            yield model.inputs(sound * (np.arange(samples) < lengths[:, None]), lengths)

    return calls


def voice_activity(*rates: int, context: bool = True) -> Calls:
    """Silero's streams: three chunks in a row, each with the state that the last one left."""

    def calls(model: Reference) -> Iterator[Inputs]:
        for count, rate in [(1, 16000), *((3, rate) for rate in rates)]:
            hop = rate * 32 // 1000 * (1 if context else count)
            chunk = hop + hop // 8 if context else hop
            sound = speech.clips(model.folder, count, rate, rate)[:, rate // 4 :]
            names = [name for name in model.shapes if name not in ("input", "sr")]
            states = [zeros(2, count, model.shapes[name][2]) for name in names]
            for start in range(0, 3 * hop, hop):
                inputs = {"input": sound[:, start : start + chunk].copy(), "sr": np.array(rate)}
                inputs |= zip(names, states, strict=True)
                yield inputs
                states = model.run(inputs)[1:]

    return calls


def voice_activity_in_bulk(model: Reference) -> Iterator[Inputs]:
    states = [zeros(1, 1, 128)] * 2
    for seed, chunks in enumerate([1, 31, 300]):
        sound = speech.clips(model.folder, 1, 576 * chunks, seed=seed)
        inputs = model.inputs(sound.reshape(chunks, 576), *states)
        yield inputs
        states = model.run(inputs)[1:]


def wake_word_windows(model: Reference, count: int, seed: int) -> Array:
    """[count, 76, 32, 1]: openWakeWord's spectrogram, in windows 80 ms apart."""
    sound = speech.clips(model.folder, 1, 160 * (8 * count + 80), seed=seed) * PCM_SCALE
    frames = model.sibling("openwakeword-mel").run({"input": sound})[0].reshape(-1, 32, 1) / 10 + 2
    return np.array([frames[8 * k : 8 * k + 76] for k in range(count)])


def wake_word_embedding(model: Reference) -> Iterator[Inputs]:
    for seed, count in enumerate([1, 5, 32]):
        yield model.inputs(wake_word_windows(model, count, seed))


def wake_word(model: Reference) -> Iterator[Inputs]:
    embedder = model.sibling("openwakeword-embedding")
    ((batch, length, width),) = model.shapes.values()
    for seed, count in enumerate([1, 1, 1] if batch == 1 else [1, 2, 5]):
        windows = wake_word_windows(model, count * length, seed)
        yield model.inputs(embedder.run(embedder.inputs(windows))[0].reshape(count, length, width))


def whisper_features(model: Reference, count: int, seed: int = 0) -> Array:
    extractor = model.sibling("asr-whisper-conv")
    sound = speech.clips(model.folder, count, 16000 * 12, seed=seed)
    return extractor.run(extractor.inputs(sound, np.full(count, sound.shape[1])))[0]


def whisper_encoder(model: Reference) -> Iterator[Inputs]:
    for seed, count in enumerate([1, 2]):
        yield model.inputs(whisper_features(model, count, seed))


def turn_ends(model: Reference) -> Iterator[Inputs]:
    """In batches, since a rounding can double one small probability in ONNX Runtime itself."""
    for seed, count in enumerate([4, 7]):
        yield model.inputs(whisper_features(model, count, seed)[:, :, :800].copy())


def whisper_decoder(model: Reference) -> Iterator[Inputs]:
    """The prompt with an empty past, and then greedy steps on the branch that has a cache."""
    encoder = model.sibling("whisper-xenova-encoder")
    heard = encoder.run(encoder.inputs(whisper_features(model, 1)))[0]
    for count, steps in [(1, 3), (2, 2)]:
        past = {name: zeros(count, 6, 0, 64) for name in model.shapes if name.startswith("past")}
        ids = np.array([WHISPER_PROMPT] * count, np.int64)
        for step in range(steps):
            inputs = {"input_ids": ids, "encoder_hidden_states": heard.repeat(count, 0), **past}
            inputs["use_cache_branch"] = np.array([step > 0])
            yield inputs
            outputs = dict(zip(model.output_names, model.run(inputs), strict=True))
            ids = outputs["logits"][:, -1:].argmax(axis=2)
            for name in past:
                if step == 0 or ".decoder." in name:
                    past[name] = outputs[name.replace("past_key_values", "present")]


def notes(model: Reference) -> Iterator[Inputs]:
    """Plucked chords, in the windows of two seconds that Basic Pitch reads."""
    time = np.arange(43844) / 22050
    for count in [1, 2, 5]:
        random = np.random.default_rng(count)
        pitches = 110 * 2 ** (random.integers(0, 36, (count, 6, 1)) / 12)
        age = np.maximum(0, time - random.uniform(0, 1.5, pitches.shape))
        tones = sum(np.sin(2 * np.pi * k * pitches * age) / k for k in range(1, 5))
        sound = 0.1 * (tones * np.exp(-3 * age)).sum(axis=1)
        sound += speech.HISS * random.standard_normal(sound.shape)
        yield model.inputs(sound[:, :, None].astype(np.float32))


def pitch(model: Reference) -> Iterator[Inputs]:
    for seed, (samples, low, high) in enumerate([(4000, 47, 2093), (33333, 65, 400)] * 2):
        sound = speech.clips(model.folder, 1, samples * (1 + seed), seed=seed)
        yield model.inputs(sound, np.array(low, np.float32), np.array(high, np.float32))


def noise_quality(model: Reference) -> Iterator[Inputs]:
    """DNSMOS reads 9 s, as mel bands or as the logarithm of a spectrogram's power."""
    ((_, frames, bands),) = model.shapes.values()
    for seed, count in enumerate([1, 2]):
        sound = speech.clips(model.folder, count, 160 * (frames + 1), seed=seed)
        if bands == 161:
            yield model.inputs(np.log10(speech.power(sound, 320, 160) + 1e-12))
        else:
            yield model.inputs(speech.mel_levels(sound, 320, 160, bands))


def echo_quality(rate: int) -> Calls:
    """AECMOS reads the far end, the microphone with its echo, and the cleaned signal."""

    def calls(model: Reference) -> Iterator[Inputs]:
        for seed, seconds in enumerate([2, 5, 9]):
            far, near = speech.clips(model.folder, 2, seconds * rate, rate, seed)
            echo, window = np.roll(far, rate // 10), rate * 32 // 1000
            signals = np.array([[far, near + 0.4 * echo, near + 0.02 * echo]])
            levels = speech.mel_levels(signals, window, window // 2, 160, rate)
            yield model.inputs(levels, zeros(*model.shapes["h0"]))

    return calls


def packet_loss_quality(model: Reference) -> Iterator[Inputs]:
    for seed, seconds in enumerate([2, 5, 9]):
        random = np.random.default_rng(seed)
        kept = (random.random(50 * seconds) > 0.05).repeat(320)
        sound = speech.clips(model.folder, 1, 16000 * seconds, seed=seed) * kept
        levels = np.log(speech.power(sound, 512, 256) + 1e-12)[None] / 20
        yield model.inputs(levels, random.standard_normal((1, 64), np.float32))
