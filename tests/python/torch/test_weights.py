"""Parameters may change between calls, in any way unless the caller asks for freezing."""

import copy
import ctypes
import gc
import weakref

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import pliant

X = torch.linspace(-1, 1, 3 * 48).reshape(3, 48)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(48, 48)
        self.second = nn.Linear(48, 48)
        self.register_buffer("offset", torch.randn(48))

    def forward(self, x):
        return self.second(self.first(x).relu()) + self.offset


def compiled(model, **options):
    return torch.compile(model, backend="pliant", dynamic=True, options=options)


def frozen(model):
    return compiled(model, freezing=True)


def alive(watch):
    gc.collect()
    return sum(model() is not None for model in watch.models)


def set_storage(net):
    net.first.weight.data.set_(torch.randn(48, 48).untyped_storage(), 0, (48, 48), (48, 1))
    net.first.weight.untyped_storage().copy_(torch.randn(48, 48).untyped_storage())


def write_by_address(net):
    ctypes.c_float.from_address(net.second.weight.data_ptr() + 4 * 1001).value = 50


COUNTED_CHANGES = [
    lambda net: net.load_state_dict(Net().state_dict()),
    lambda net: net.load_state_dict(Net().state_dict(), assign=True),
    lambda net: net.first.weight[5].add_(3),
    lambda net: setattr(net.first.weight, "data", torch.randn(48, 48)),
    lambda net: setattr(net.first, "weight", nn.Parameter(torch.randn(48, 48))),
    lambda net: net.offset.data[3].add_(1),
]
UNCOUNTED_CHANGES = [
    lambda net: net.first.weight.data.mul_(2),
    lambda net: net.second.bias.data[17].add_(1),
    lambda net: net.second.weight.detach().numpy()[21].fill(0.25),
    lambda net: net.second.weight.data[:, 41].add_(1),
    lambda net: torch.utils.swap_tensors(net.offset, torch.randn(48)),
    lambda net: net.first.weight.share_memory_().data[9].add_(5),
    lambda net: setattr(net.first.weight, "data", net.first.weight.data.T),
    lambda net: setattr(net.first.bias, "data", net.second.weight.data[3]),
    set_storage,
    write_by_address,
]


@pytest.mark.parametrize("change", COUNTED_CHANGES + UNCOUNTED_CHANGES)
def test_every_change_is_seen(watch, no_grad, change):
    net = Net()
    net.first.bias.add_(2)
    fast = compiled(net)
    before = fast(X)
    change(net)
    assert not torch.allclose(net(X), before)
    assert_close(fast(X), net(X), rtol=1e-4, atol=1e-4)
    assert (watch.runs, watch.warnings) == (2, [])


def test_a_new_row_of_an_embedding_is_seen(watch, no_grad):
    net, ids = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 64)), torch.tensor([[7, 8, 9]])
    fast = compiled(net)
    fast(ids)
    net[0].weight.data[7] = 1.0
    assert_close(fast(ids), net(ids))
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_parameters_are_read_where_they_lie(monkeypatch, no_grad, layout):
    run, seen = pliant.Model.run, set()

    def spy(model, inputs):
        seen.update(array.ctypes.data for array in inputs.values() if array.flags.c_contiguous)
        return run(model, inputs)

    monkeypatch.setattr(pliant.Model, "run", spy)
    net = nn.Sequential(nn.Conv2d(4, 6, 3), nn.Linear(5, 2)).to(memory_format=layout)
    x = torch.randn(2, 4, 7, 7)
    assert_close(compiled(net)(x), net(x))
    assert seen >= {parameter.data_ptr() for parameter in net.parameters()}


def test_instances_share_one_compilation(watch, no_grad):
    for _ in range(6):  # Some will get the addresses of earlier ones.
        net = Net()
        assert_close(compiled(net)(X), net(X))
    assert watch.compilations == 1
    storage = weakref.ref(net.first.weight.untyped_storage())
    del net
    gc.collect()
    assert storage() is None


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_parameters_of_16_bits(watch, no_grad, dtype):
    net, x = Net().to(dtype), X.to(dtype)
    fast = compiled(net)
    for row in range(3):
        net.second.weight.data[row] = 0.25
        assert_close(fast(x), net(x), rtol=0.02, atol=0.02)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 3, [])


def test_freezing_compiles_parameters_in_and_sees_the_changes_that_pytorch_counts(watch, no_grad):
    for change in COUNTED_CHANGES:
        torch.compiler.reset()  # Or the weights would soon count as changing, and become inputs
        net = Net()
        fast = frozen(net)
        before = fast(X)
        assert [spec.name for spec in watch.models[-1]().inputs if "48, 48" in str(spec)] == []
        change(net)
        assert not torch.allclose(net(X), before)
        assert_close(fast(X), net(X), rtol=1e-4, atol=1e-4)
    assert (watch.runs, watch.warnings) == (2 * len(COUNTED_CHANGES), [])


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("cache", [None, False, True])
@pytest.mark.parametrize("way", ["inputs", "freezing", "export"])
def test_weights_reach_the_disk_only_when_asked(tmp_path, no_grad, way, cache):
    net = Net()
    net.second.weight[:40, :40] = 0.123456  # A run of these survives any packing.
    options = {} if cache is None else {"cache": cache}
    if way == "export":
        pliant.compile(torch.export.export(net, (X,)), **options)
    else:
        compiled(net, freezing=way == "freezing", **options)(X)
    is_stored = net.second.weight[0, :8].numpy().tobytes() in stored_bytes(tmp_path)
    assert is_stored == (cache is True and way != "inputs")


def test_frozen_instances_share_a_graph_but_not_weights(watch, no_grad):
    nets = [Net() for _ in range(3)]
    fast = [frozen(net) for net in nets]
    for index in [0, 1, 2, 0, 1, 2]:
        assert_close(fast[index](X), nets[index](X))
    assert (watch.compilations, alive(watch)) == (3, 3)
    del nets[1:], fast[1:]
    gc.collect()
    assert alive(watch) == 1


def test_short_lived_frozen_instances_leave_nothing_behind(watch, no_grad):
    for _ in range(12):  # Some will get the addresses of earlier ones.
        net = Net()
        assert_close(frozen(net)(X), net(X))
        del net
        gc.collect()
    assert watch.compilations <= 4
    assert alive(watch) <= 2


def test_many_adapters_on_one_frozen_base_keep_few_copies_of_it(watch, no_grad):
    net = Net()
    fast = frozen(net)
    biases = [nn.Parameter(torch.randn(48)) for _ in range(12)]
    for net.second.bias in biases * 2:
        assert_close(fast(X), net(X))
    assert watch.compilations <= 7
    assert alive(watch) <= 5


def test_frozen_training_stops_recompiling_and_settles_afterwards(watch):
    net = Net()
    twin = copy.deepcopy(net)
    fast = frozen(net)
    for model, call in [(net, fast), (twin, twin)]:
        optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(8):
            optimiser.zero_grad()
            call(X).square().mean().backward()
            optimiser.step()
    assert_close(net.state_dict(), twin.state_dict())
    assert watch.compilations == 3  # Twice with constants, and once without
    for _ in range(110):
        assert_close(fast(X), twin(X))
    assert watch.compilations == 4


@pytest.mark.parametrize("compiled", [compiled, frozen])
def test_weights_made_in_inference_mode(watch, compiled):
    with torch.inference_mode():
        net = Net()
        fast = compiled(net)
        assert_close(fast(X), net(X))
        net.first.weight[5, 7] += 3
        assert_close(fast(X), net(X))
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


@pytest.mark.parametrize("compiled", [compiled, frozen])
def test_tied_weights(watch, no_grad, compiled):
    net = Net()
    net.second.weight = net.first.weight
    fast = compiled(net)
    assert_close(fast(X), net(X))
    net.first.weight.mul_(2)
    assert_close(fast(X), net(X))
    net.second.weight = nn.Parameter(torch.eye(48))
    assert_close(fast(X), net(X))
    assert (watch.runs, watch.warnings) == (3, [])


@pytest.mark.parametrize("training", [False, True])
def test_running_statistics(watch, no_grad, training):
    net = nn.Sequential(nn.Linear(48, 8), nn.BatchNorm1d(8)).train(training)
    twin = copy.deepcopy(net)
    fast = compiled(net)
    for scale in (1, 2, 3):
        assert_close(fast(X * scale), twin(X * scale), rtol=1e-4, atol=1e-4)
    assert_close(net.state_dict(), twin.state_dict())
    assert watch.runs >= 3
