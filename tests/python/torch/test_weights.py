"""Parameters are compiled in as constants, and yet may change."""

import copy
import gc

import pytest
import torch
from torch import nn
from torch.testing import assert_close

X = torch.linspace(-1, 1, 3 * 48).reshape(3, 48)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(48, 48)
        self.second = nn.Linear(48, 48)
        self.register_buffer("offset", torch.randn(48))

    def forward(self, x):
        return self.second(self.first(x).relu()) + self.offset


def compiled(model):
    return torch.compile(model, backend="pliant", dynamic=True)


def alive(watch):
    gc.collect()
    return sum(model() is not None for model in watch.models)


def test_each_kind_of_change_is_noticed(watch, no_grad):
    changes = [
        lambda net: net.load_state_dict(Net().state_dict()),
        lambda net: net.load_state_dict(Net().state_dict(), assign=True),
        lambda net: net.first.weight[5, 7].add_(3),
        lambda net: net.first.weight.data.mul_(2),
        lambda net: net.second.bias.data[17].add_(1),
        lambda net: net.second.weight.detach().numpy().fill(0.25),
        lambda net: setattr(net.first.weight, "data", torch.randn(48, 48)),
        lambda net: setattr(net.first, "weight", nn.Parameter(torch.randn(48, 48))),
        lambda net: net.offset.data[3].add_(1),
    ]
    for change in changes:
        torch.compiler.reset()  # Or the weights would soon count as changing, and become inputs
        net = Net()
        fast = compiled(net)
        before = fast(X)
        assert [spec.name for spec in watch.models[-1]().inputs if "48, 48" in str(spec)] == []
        change(net)
        assert not torch.allclose(net(X), before)
        assert_close(fast(X), net(X), rtol=1e-4, atol=1e-4)
    assert (watch.runs, watch.warnings) == (2 * len(changes), [])


def test_instances_share_a_graph_but_not_weights(watch, no_grad):
    nets = [Net() for _ in range(3)]
    fast = [compiled(net) for net in nets]
    for index in [0, 1, 2, 0, 1, 2]:
        assert_close(fast[index](X), nets[index](X))
    assert (watch.compilations, alive(watch)) == (3, 3)
    del nets[1:], fast[1:]
    gc.collect()
    assert alive(watch) == 1


def test_short_lived_instances_leave_nothing_behind(watch, no_grad):
    for _ in range(12):  # Some will get the addresses of earlier ones.
        net = Net()
        assert_close(compiled(net)(X), net(X))
        del net
        gc.collect()
    assert watch.compilations <= 4
    assert alive(watch) <= 2


def test_many_adapters_on_one_base_keep_few_copies_of_it(watch, no_grad):
    net = Net()
    fast = compiled(net)
    biases = [nn.Parameter(torch.randn(48)) for _ in range(12)]
    for net.second.bias in biases * 2:
        assert_close(fast(X), net(X))
    assert watch.compilations <= 7
    assert alive(watch) <= 5


def test_training_stops_recompiling_and_settles_afterwards(watch):
    net = Net()
    twin = copy.deepcopy(net)
    fast = compiled(net)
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


def test_weights_made_in_inference_mode(watch):
    with torch.inference_mode():
        net = Net()
        fast = compiled(net)
        assert_close(fast(X), net(X))
        net.first.weight[5, 7] += 3
        assert_close(fast(X), net(X))
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


def test_tied_weights(watch, no_grad):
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
