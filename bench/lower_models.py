#!/usr/bin/env python3
"""Makes int8, int4 and f16 files of pretrained models, with ONNX Runtime's own tools.

Keeps the files that exist. Needs bench/requirements-precision.txt, Debian's package `fortunes`
unless --text is given, and for ResNet-50 the file of bench/export_models.py.
"""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model

from parts.harness.options import Parser
from parts.harness.pliant_cli import Inputs
from parts.models import bert, images, lowered, pretrained, sentences
from parts.models.workloads import WORKLOADS

PER_CHANNEL_OPSET = 13
CALIBRATION_SAMPLES = 28
CALIBRATION_SEED = 1  # Not that of the samples on which errors are measured


class Reader:
    """What ONNX Runtime's calibration asks of a CalibrationDataReader."""

    def __init__(self, calls: Iterable[Inputs]) -> None:
        self._calls = iter(calls)

    def get_next(self) -> Inputs | None:
        return next(self._calls, None)


@dataclass(frozen=True)
class Source:
    model: str
    folder: Path
    text: Path | None

    @property
    def path(self) -> Path:
        return lowered.place(self.folder, self.model, lowered.F32)

    @property
    def is_image_model(self) -> bool:
        return WORKLOADS[self.model].family == "image"

    def calibration_calls(self) -> list[Inputs]:
        if self.is_image_model:
            pixels = images.sample(CALIBRATION_SAMPLES, seed=CALIBRATION_SEED)
            return [{"pixel_values": image[None]} for image in pixels]
        text = sentences.sample(self.text, CALIBRATION_SAMPLES, CALIBRATION_SEED)
        return sentences.batches(text, 1)


def original(source: Source, target: Path) -> None:
    if source.model == "minilm":
        shutil.copyfile(pretrained.minilm(), target)
    elif source.model == "bert":
        bert.write(target)
    else:  # As one file, so that its size can be compared.
        onnx.save(onnx.load(pretrained.exported_path(source.folder, source.model)), target)


def dynamic(source: Source, target: Path) -> None:
    # ONNX Runtime's ConvInteger is made for unsigned weights.
    weights = QuantType.QUInt8 if source.is_image_model else QuantType.QInt8
    quantization.quantize_dynamic(source.path, target, weight_type=weights)


def nbits(source: Source, target: Path) -> None:
    quantizer = MatMulNBitsQuantizer(str(source.path), bits=4, block_size=32, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


def static(form: QuantFormat, source: Source, target: Path) -> None:
    """u8 activations and i8 weights, with which ONNX Runtime is fastest on x86-64.

    Of a transformer it takes only the matmuls, since 8 bits cannot hold a masked score.
    """
    model, newer = onnx.load(source.path), target.with_name("newer.onnx")
    if max(each.version for each in model.opset_import) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    onnx.save(model, newer)
    quantization.quantize_static(
        newer,
        target,
        Reader(source.calibration_calls()),
        quant_format=form,
        op_types_to_quantize=None if source.is_image_model else ["MatMul"],
        per_channel=True,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )


def halves(source: Source, target: Path) -> None:
    onnx.save(convert_float_to_float16(onnx.load(source.path), keep_io_types=True), target)


def fused(source: Source, target: Path) -> None:
    sizes = WORKLOADS[source.model].transformer
    assert sizes
    model = optimize_model(str(source.path), "bert", sizes.heads, sizes.width, opt_level=0)
    optimized = target.with_name("optimized.onnx")
    model.save_model_to_file(str(optimized))
    # Shape inference does not know the types that the fused operators give.
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(optimized, target, extra_options=types)


def xenova(_: Source, target: Path) -> None:
    shutil.copyfile(pretrained.minilm("onnx/model_quantized.onnx"), target)


MAKERS: dict[str, Callable[[Source, Path], None]] = {
    lowered.F32: original,
    "dynamic": dynamic,
    "nbits": nbits,
    "qdq": partial(static, QuantFormat.QDQ),
    "qoperator": partial(static, QuantFormat.QOperator),
    "f16": halves,
    "fused": fused,
    "xenova": xenova,
}


def make(source: Source, form: str) -> None:
    path = lowered.place(source.folder, source.model, form)
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        unfinished = Path(scratch) / path.name
        MAKERS[form](source, unfinished)
        unfinished.replace(path)
    print(f"wrote {path}, of {path.stat().st_size / 1e6:.1f} MB", flush=True)


def main() -> None:
    parser = Parser(__doc__, runs_program=False)
    parser.add_names("--names", lowered.FORMS_OF)
    parser.add_names("--forms", lowered.FORMS)
    parser.add_path("--models", pretrained.DEFAULT_FOLDER, "for NAME/FORM.onnx")
    parser.add_argument("--text", type=Path, help="for calibration: a sentence on each line")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # The tools remark on every node.
    for model in options.names:
        for form in lowered.FORMS_OF[model]:
            if form == lowered.F32 or form in options.forms:
                make(Source(model, options.models, options.text), form)


if __name__ == "__main__":
    main()
