"""Exported decoders give the same logits with states as with their caches passed back."""

import functools

import numpy as np
import pytest

import graphs
import pliant
from decoders import kernels
from padded_calls import reference_session
from peer import expect_close, floats

CASES = graphs.ROOT / "tests" / "cases" / "models"
FAMILIES = ("gpt2_past", "llama_past", "t5_decoder_past", "t5_decoder_merged")
EXPORTS = sorted(path.name for family in FAMILIES for path in CASES.glob(f"{family}_*"))


class Export:
    def __init__(self, name):
        self.model = pliant.compile(CASES / name / "model.onnx")
        self.reference = reference_session(CASES / name / "model.onnx")
        outputs = {spec.name for spec in self.model.outputs}
        pairs = {x.name: x.name.replace("past_key_values", "present") for x in self.model.inputs}
        self.pairs = {past: present for past, present in pairs.items() if present in outputs}
        self.is_t5 = name.startswith("t5")
        self.is_merged = "merged" in name


class Sequence:
    """One batch of texts. ONNX Runtime follows it, with the cache passed back."""

    def __init__(self, export, batch=1, source=7):
        self.export = export
        self.batch = batch
        self.length = 0
        self.state = export.model.state()
        self.fixed = {
            "encoder_hidden_states": floats(batch, source, 32),
            "encoder_attention_mask": np.arange(source) + np.arange(batch)[:, None] < source,
        }
        self.cache = {}
        for spec in export.reference.get_inputs():
            if spec.name in export.pairs:
                self.cache[spec.name] = floats(batch, spec.shape[1], 0, spec.shape[3])
            elif spec.name.startswith("past"):  # The encoder's, which this model never makes
                self.fixed[spec.name] = floats(batch, spec.shape[1], source, spec.shape[3])

    def step(self, new):
        """The inputs apart from the cache, and the logits that they should give."""
        if self.export.is_t5 and not (self.export.is_merged and self.length == 0):
            new = 1
        positions = np.tile(np.arange(self.length, self.length + new), (self.batch, 1))
        every = self.fixed | {
            "input_ids": (positions * 37 + np.arange(self.batch)[:, None] + new) % 101,
            "position_ids": positions,
            # Each text but the first has a token of padding, in its own place.
            "attention_mask": np.arange(self.length + new)
            != np.arange(self.batch)[:, None] * 2 - 1,
            "use_cache_branch": np.array([self.length > 0]),
        }
        specs = self.export.model.inputs
        feed = {x.name: every[x.name].astype(x.dtype) for x in specs if x.name in every}
        names = ["logits", *self.export.pairs.values()]
        logits, *presents = self.export.reference.run(names, feed | self.cache)
        for name, present in zip(self.export.pairs, presents, strict=True):
            if self.length == 0 or "encoder" not in name:
                self.cache[name] = present
        self.length += new
        return feed, logits

    def check(self, outputs, logits):
        assert list(outputs) == ["logits"]
        expect_close([outputs["logits"]], [logits])
        assert self.state.length == self.length
        expect_close([self.state[name] for name in self.cache], self.cache.values())


@pytest.fixture(scope="module", params=EXPORTS)
def export(request):
    return Export(request.param)


def test_the_pairs_are_those_that_the_names_suggest(export):
    assert export.model.state_pairs == export.pairs


@pytest.mark.parametrize("batch", [1, 3])
def test_a_state_stands_for_the_cache(export, batch):
    sequence = Sequence(export, batch)
    for new in (3, 1, 1, 5, *[1] * 16, 2, 1):
        passed = dict(sequence.cache)
        feed, logits = sequence.step(new)
        expect_close([export.model.run(feed | passed)["logits"]], [logits])
        sequence.check(export.model.run(feed, state=sequence.state), logits)


@pytest.mark.parametrize("last_position", [False, True])
def test_sequences_join_and_leave_a_batch(export, last_position):
    sequences = [Sequence(export, *sizes) for sizes in [(1, 7), (1, 1), (2, 12), (1, 5)]]
    # The new tokens of each sequence that takes part.
    rounds = [{0: 9}, {0: 1, 1: 1}, {2: 4, 0: 1, 1: 1}, {0: 3, 1: 1, 2: 1, 3: 17}, {3: 1, 1: 1}]
    for counts in rounds:
        members = [sequences[i] for i in counts]
        feeds, wanted = zip(*(sequences[i].step(new) for i, new in counts.items()), strict=True)
        states = [member.state for member in members]
        results = export.model.run_batch(feeds, states=states, last_position=last_position)
        for member, outputs, logits in zip(members, results, wanted, strict=True):
            member.check(outputs, logits[:, -1:] if last_position else logits)


def test_the_last_position_without_a_state(export):
    sequence = Sequence(export, batch=2)
    for new in (6, 3, 1):
        passed = dict(sequence.cache)
        feed, logits = sequence.step(new)
        outputs = export.model.run(feed | passed, last_position=True)
        growing = [name for name in export.pairs if "encoder" not in name]
        expect_close(
            [outputs["logits"], *(outputs[export.pairs[name]] for name in growing)],
            [logits[:, -1:], *(sequence.cache[name] for name in growing)],
        )


def test_a_draft_can_be_cut_off(export):
    sequence = Sequence(export)
    export.model.run(sequence.step(4)[0], state=sequence.state)
    kept = sequence.length, dict(sequence.cache)
    for new in (3, 1):
        export.model.run(sequence.step(new)[0], state=sequence.state)
    sequence.length, sequence.cache = kept
    sequence.state.truncate(sequence.length)
    sequence.state = sequence.state.copy()
    feed, logits = sequence.step(2)
    sequence.check(export.model.run(feed, state=sequence.state), logits)


def test_a_batch_runs_each_matmul_by_weights_once(export):
    def launches(count):
        sequences = [Sequence(export) for _ in range(count)]
        for i, sequence in enumerate(sequences):
            export.model.run(sequence.step(2 + i)[0], state=sequence.state)
        feeds = [sequence.step(1)[0] for sequence in sequences]
        states = [sequence.state for sequence in sequences]
        events = kernels(functools.partial(export.model.run_batch, feeds, states=states))
        # Llama's rotary angles are a matmul too, of a few operations and not by weights.
        matmuls = [event for event in events if event["cat"] == "matmul"]
        return sorted(event["name"] for event in matmuls if event["args"]["flops"] > 100)

    alone = launches(1)
    assert len(alone) > 8
    assert launches(4) == alone
