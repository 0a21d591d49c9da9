"""The examples, on pretrained models that they download."""

import json
import runpy
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
from tokenizers import Tokenizer

import graphs
import pliant

EMBED = graphs.ROOT / "examples" / "sentence_embedding" / "embed.py"
GENERATE = graphs.ROOT / "examples" / "text_generation" / "generate.py"
CHAT, BATCHING = GENERATE.with_name("chat.py"), GENERATE.with_name("batching.py")

SYSTEM = "Answer briefly."
QUESTIONS = [
    "What is the capital of France?",
    "Why does bread rise more slowly in a cold kitchen than in a warm one, and what can be done?",
    "What is 2+2?",
    "Name three fruits.",
]


def output_of(*arguments, lines=()):
    return subprocess.check_output([sys.executable, *arguments], text=True, input="\n".join(lines))


def test_sentence_embedding():
    query, best, *others = output_of(EMBED).splitlines()
    assert "boat" in query
    assert "ferry" in best
    assert float(best.split()[0]) > max(float(line.split()[0]) for line in others) + 0.2

    embedder = runpy.run_path(str(EMBED))["Embedder"]()
    alone, padded = embedder.embed(["A cat."]), embedder.embed(["A cat.", "word " * 600])
    np.testing.assert_allclose(padded[0], alone[0], atol=1e-5)


def exported(name):
    folder = graphs.ROOT / "build" / "models" / name
    if not (folder / "tokenizer.json").exists():
        python = graphs.ROOT / "build" / "torch-env" / "bin" / "python"
        if not python.exists():
            pytest.skip(f"exporting {name} needs PyTorch, which scripts/torch-env installs")
        subprocess.run([python, graphs.ROOT / "bench" / "export_models.py", name], check=True)
    return folder


class Reference:
    """ONNX Runtime, which reads the whole text again for each token."""

    def __init__(self, folder):
        self.folder = folder
        self.tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        self.session = onnxruntime.InferenceSession(folder / "model.onnx")
        self.no_past = {
            arg.name: np.zeros((1, arg.shape[1], 0, arg.shape[3]), np.float32)
            for arg in self.session.get_inputs()
            if arg.name.startswith("past")
        }

    def continuation(self, text, count):
        ids = list(self.tokenizer.encode(text).ids)
        start = len(ids)
        for _ in range(count):
            feed = {"input_ids": [ids], "attention_mask": [[1] * len(ids)]}
            feed["position_ids"] = [list(range(len(ids)))]
            token = int(self.session.run(["logits"], feed | self.no_past)[0][0, -1].argmax())
            if token == self.tokenizer.token_to_id("<|im_end|>"):
                break
            ids.append(token)
        return self.tokenizer.decode(ids[start:])

    def answers(self, questions, count):
        """Each question sees the turns before it."""
        text = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n"
        for question in questions:
            text += f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
            answer = self.continuation(text, count)
            text += f"{answer}<|im_end|>\n"
            yield answer


@pytest.fixture(scope="module")
def smollm2():
    """In f32, where engines agree on every token."""
    return Reference(exported("smollm2"))


@pytest.fixture
def int4():
    folder = graphs.ROOT / "build" / "decoders" / "smollm2-int4"
    if not (folder / "tokenizer.json").exists():
        pytest.skip("bench/export_decoders.py smollm2-int4 makes this model")
    return folder


def test_text_generation_matches_onnx_runtime_without_a_cache():
    gpt2, prompt, count = Reference(exported("gpt2")), "Once upon a time", 12
    output = output_of(GENERATE, gpt2.folder, prompt, f"--tokens={count}")
    assert output == f"{prompt}{gpt2.continuation(prompt, count)}\n"


def test_chat_keeps_turns_that_end_and_turns_that_are_cut_short(smollm2):
    questions, count = [*QUESTIONS[:2], "Which country did I ask about?"], 10
    flags = [f"--system={SYSTEM}", f"--tokens={count}"]
    output = output_of(CHAT, smollm2.folder, *flags, lines=questions)
    assert output == "".join(f"{answer}\n" for answer in smollm2.answers(questions, count))


def test_xnnpack_gives_the_same_greedy_tokens(smollm2):
    decoder = runpy.run_path(str(GENERATE.with_name("decoder.py")))
    own = decoder["Decoder"](smollm2.folder)

    def continuations():
        texts = (decoder["Text"](own.model.state(), own.encode(text)) for text in QUESTIONS)
        return ["".join(own.stream(text, 48)) for text in texts]

    expected = continuations()
    own.model = pliant.compile(smollm2.folder / "model.onnx", library="xnnpack")
    assert continuations() == expected
    trace, ids = pliant.Trace(), np.array([own.encode(QUESTIONS[1])])
    feed = {
        "input_ids": ids,
        "attention_mask": ids * 0 + 1,
        "position_ids": np.indices(ids.shape)[1],
    }
    own.model.run(feed, state=own.model.state(), trace=trace)
    events = json.loads(trace.to_json())["traceEvents"]
    assert {e["args"]["version"] for e in events if e["cat"] == "matmul"} == {"xnnpack"}


def test_batching_answers_each_question_as_if_it_were_alone(smollm2):
    count = 10
    flags = [f"--system={SYSTEM}", f"--tokens={count}", "--slots=2", "--chunk=8"]
    output = output_of(BATCHING, smollm2.folder, *flags, lines=QUESTIONS)
    reports = {each["question"]: each for each in map(json.loads, output.splitlines())}
    for question in QUESTIONS:
        assert [reports[question]["answer"]] == list(smollm2.answers([question], count))

    # The third takes the place of the first, while the second is still being answered.
    first, second, third, _ = (reports[question]["steps"] for question in QUESTIONS)
    assert second[0] < third[0] == first[1] + 1 <= second[1]


def test_int4_chat_goes_on_after_a_turn_that_is_too_long(int4):
    assert "Paris" in output_of(CHAT, int4, "--tokens=20", lines=["word " * 9000, QUESTIONS[0]])


def test_int4_batching_refuses_only_the_question_that_is_too_long(int4):
    flags = ["--tokens=20", "--chunk=10000"]
    output = output_of(BATCHING, int4, *flags, lines=[QUESTIONS[0], "word " * 9000])
    refused, answered = map(json.loads, output.splitlines())
    assert "error" in refused
    assert "Paris" in answered["answer"]
