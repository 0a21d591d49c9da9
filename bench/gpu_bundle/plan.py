"""What is measured, in order of importance."""

import enum
import random
from dataclasses import dataclass

Lengths = tuple[int, ...]  # Of the sequences of a batch, which is padded to the longest

# The greatest relative RMS error of any token's row. An f16 model that is right stays far below it.
TOLERANCE = 0.02

# The forms of the peer, in the order in which they are tried.
PEERS = {"eager": "eager", "compile": "torch.compile", "graph": "CUDA graph"}

TARGETS = {"cuda": "CUDA", "vulkan": "Vulkan"}

PACKED = "packed.pliant"  # A model that is compiled with --skip-padding

# For compute-sanitizer. These have every schedule, control flow and a fault on the device.
SANITIZED_CASES = (
    "models/bert_hf5_sdpa_dynamo_opset18",
    "models/llama_past_sdpa_torchscript_opset17",
    "models/bert_int8_torchscript_opset14",
    "models/resnet_torchscript_opset11",
    "hard/control_loop_carried_value_grows",
    "hard/datadep_nonzero_count_including_none",
    "hard/datadep_topk_k_from_input",
    "hard/fusion_row_and_column_reductions_share_input",
    "hard/tail_lengths_around_vector_widths",
    "invalid/token_id_out_of_range",
)


class Kind(enum.StrEnum):
    DENSE = "dense"  # A batch with no padding
    MIXED = "mixed"  # A batch that is half padding
    STREAM = "stream"  # Calls that each have a new shape, after one with the largest
    TOKEN = "token"  # A decoder's next token, after a prompt


@dataclass(frozen=True)
class Cell:
    """One row of the table of times."""

    model: str
    kind: Kind
    batches: tuple[Lengths, ...]  # Only a stream has several.

    @property
    def calls(self) -> dict[str, Lengths]:
        """The batches, by the names of the folders in which they are recorded."""
        return {f"{self.kind}-{len(batch)}x{max(batch)}": batch for batch in self.batches}

    @property
    def work(self) -> str:
        shape = f"{len(self.batches[0])}x{max(self.batches[0])}"
        return {
            Kind.DENSE: shape,
            Kind.MIXED: f"{shape}, half padding",
            Kind.STREAM: f"{len(self.batches) - 1} new shapes up to {shape}",
            Kind.TOKEN: f"next token after {self.batches[0][0]}",
        }[self.kind]

    @property
    def file(self) -> str:
        """An encoder has an output row for each token, so padding is skipped only on request."""
        return PACKED if self.kind == Kind.MIXED else "model.pliant"

    def file_for(self, target: str) -> str:
        return f"{target}-{self.file}"

    @property
    def has_peer(self) -> bool:
        return self.kind != Kind.STREAM

    @property
    def compares_targets(self) -> bool:
        return self.kind in (Kind.DENSE, Kind.TOKEN)

    def __str__(self) -> str:
        return f"{self.model}, {self.work}"


def dense(model: str, batch: int, length: int) -> Cell:
    return Cell(model, Kind.DENSE, ((length,) * batch,))


def mixed(model: str, batch: int, longest: int) -> Cell:
    """Seeded lengths that fill exactly half of the padded batch."""
    choices = random.Random(1)
    lengths = [longest, *(choices.randint(1, longest) for _ in range(batch - 1))]
    while excess := sum(lengths) - batch * longest // 2:
        row = choices.randrange(1, batch)
        lengths[row] = min(max(lengths[row] + (-1 if excess > 0 else 1), 1), longest)
    return Cell(model, Kind.MIXED, (tuple(lengths),))


def stream(model: str, count: int, batch: int, length: int) -> Cell:
    """No two of the calls have the same length, and none has the largest's."""
    choices = random.Random(1)
    batches = [(n,) * choices.randint(1, batch) for n in choices.sample(range(1, length), count)]
    return Cell(model, Kind.STREAM, ((length,) * batch, *batches))


def next_token(model: str, past: int) -> Cell:
    return Cell(model, Kind.TOKEN, ((past,),))


def full_plan() -> list[Cell]:
    encoders = ("BERT-base", "MiniLM-L6")
    shapes = ((8, 128), (1, 128), (32, 512), (1, 16), (32, 128), (1, 512))
    return [
        next_token("LLaMA-1B", 512),
        *(mixed(model, 32, 256) for model in encoders),
        *(stream(model, 64, 8, 128) for model in encoders),
        *(dense(model, *shape) for shape in shapes for model in encoders),
    ]


def tiny_plan() -> list[Cell]:
    """One cell of each kind, small enough for a driver that interprets its kernels."""
    encoder = "TinyEncoder"
    return [
        next_token("TinySmolLM2", 5),
        mixed(encoder, 4, 8),
        stream(encoder, 3, 2, 6),
        dense(encoder, 2, 9),
    ]
