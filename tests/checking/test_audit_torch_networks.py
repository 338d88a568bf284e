import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from surefit import audit, verify
from surefit.io.foreign.sources import read_network

QUICK = {"alpha": 0.05, "certify": "neurons", "random_state": 0}


class Custom(nn.Module):
    def __init__(self, forward, outputs=1, bias=True):
        super().__init__()
        self.last, self.first = nn.Linear(5, outputs, bias), nn.Linear(2, 5, bias)
        self.steps = forward

    def forward(self, x):
        assert not torch.isnan(x).any()
        return self.steps(self, x)


def plain(net, x):
    return net.last(F.relu(net.first(x)))


def stack(*middle, end=(), outputs=1):
    return nn.Sequential(nn.Linear(2, 5), *middle, nn.Linear(5, outputs), *end)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: stack(nn.ReLU()),
        lambda: stack(nn.ReLU()).double(),
        lambda: stack(nn.ReLU()).bfloat16(),
        lambda: nn.Sequential(nn.Flatten(), stack(nn.ReLU(True), nn.Dropout(), nn.Identity())),
        lambda: Custom(plain, bias=False),
        lambda: Custom(lambda net, x: plain(net, x.view(x.size(0), -1).float()).squeeze(-1)),
        lambda: Custom(lambda net, x: net.last(net.first(x).clamp(min=0))[:, 0]),
        lambda: Custom(lambda net, x: net.last((net.first.bias + x @ net.first.weight.T).relu())),
    ],
)
def test_a_module_is_measured_and_left_as_it_was(X, y, make):
    module = make()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    result = audit(module, torch.tensor(X), torch.tensor(y), **QUICK)
    assert all(each.training for each in module.modules())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)

    layers = [each for each in module.float().eval().modules() if isinstance(each, nn.Linear)]
    first, last = sorted(layers, key=lambda layer: layer.in_features)
    hidden = first.weight if first.bias is None else torch.column_stack([first.weight, first.bias])
    loss = F.mse_loss(module(torch.tensor(X).float()).ravel(), torch.tensor(y).float()) / 2
    expected = loss + 0.05 * hidden.norm(dim=1) @ last.weight.norm(dim=0)
    assert result.objective == pytest.approx(expected.item(), rel=1e-5)
    assert result.model.bias == result.model.fit_intercept == (first.bias is not None)
    assert ("dropout" in str(result)) == ("Dropout" in str(module))
    assert verify(result.model, X, y).ok


@pytest.mark.parametrize(
    ("outputs", "end"), [(1, nn.Sigmoid()), (2, nn.Softmax(1)), (3, nn.LogSoftmax(-1))]
)
def test_probabilities_are_measured_as_their_logits(X, outputs, end):
    module, y = stack(nn.ReLU(), end=[end], outputs=outputs), np.arange(40) % max(outputs, 2)
    logits = audit(module.state_dict(), X, y, loss="log_loss", **QUICK)
    assert audit(module, X, y[:, None], **QUICK).objective == logits.objective


def deep(X, slope):
    """With batch norm before the first layer, before an activation, and after one."""
    early = nn.BatchNorm1d(2), nn.Linear(2, 6), nn.BatchNorm1d(6), nn.LeakyReLU(0.2)
    late = nn.Linear(6, 4), nn.ReLU(), nn.BatchNorm1d(4, affine=False), nn.Linear(4, 5, bias=False)
    module = nn.Sequential(*early, *late, nn.LeakyReLU(slope), nn.Linear(5, 1)).double()
    nn.init.normal_(module[2].weight), nn.init.normal_(module[2].bias)
    module(3 * torch.tensor(X) + 1)  # Moves the running statistics.
    return module.eval()


def penalised_loss(hidden, output, intercept, slope, rows, y):
    activations = F.leaky_relu(torch.column_stack([rows, torch.ones(len(rows))]) @ hidden, slope)
    penalty = hidden.norm(dim=0) @ output.norm(dim=1)
    return F.mse_loss(activations @ output + intercept, y[:, None]) / 2 + 0.05 * penalty


@pytest.mark.parametrize("slope", [0.0, 0.3])
def test_a_deep_network_is_audited_on_top_of_its_frozen_layers(X, y, slope):
    module, targets = deep(X, slope), torch.tensor(y)
    result = audit(module, X, y, **QUICK | {"certify": "global"})
    rows = module[:6](torch.tensor(X)).detach()
    np.testing.assert_allclose(result.features(X), rows, atol=1e-12)
    assert "2 frozen earlier layers" in str(result) and "batch norm was folded" in str(result)
    assert verify(result.model, result.features(X), y).ok

    bias = module[6:8](torch.zeros(1, 4).double())
    hidden = torch.cat([module[6:8](torch.eye(4).double()) - bias, bias])
    weights = [each.detach().clone() for each in (hidden, module[-1].weight.T, module[-1].bias)]
    assert result.objective == pytest.approx(penalised_loss(*weights, slope, rows, targets).item())
    # Adam's own leaky network must lie within the bounds, and near the one that was found.
    weights = [0.3 * torch.randn(shape).double() for shape in ((5, 24), (24, 1), (1,))]
    optimiser = torch.optim.Adam([each.requires_grad_() for each in weights], 0.02)
    for _ in range(400):
        optimiser.zero_grad()
        (reached := penalised_loss(*weights, slope, rows, targets)).backward()
        optimiser.step()
    gain, (at_least, at_most) = 1 - reached.item() / result.objective, result.suboptimality
    assert gain <= at_most and at_least == pytest.approx(gain, abs=0.02)


def test_a_deep_state_dict_is_read_in_the_order_of_its_numbers(X, y):
    module = stack(*(each for _ in range(5) for each in (nn.ReLU(), nn.Linear(5, 5))), nn.ReLU())
    shuffled = dict(sorted(module.state_dict().items()))
    assert audit(shuffled, X, y, **QUICK).objective == audit(module, X, y, **QUICK).objective


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: stack(nn.ReLU(), end=[nn.ReLU()]), "ReLU at its end"),
        (lambda: stack(nn.Tanh()), "tanh"),
        (lambda: stack(nn.LeakyReLU(2.0)), "slope 2"),
        (lambda: stack(nn.ReLU6()), "hardtanh"),
        (lambda: stack(nn.Sigmoid()), "sigmoid after its layer 1"),
        (lambda: stack(nn.BatchNorm1d(5, track_running_stats=False), nn.ReLU()), "running stat"),
        (lambda: stack(), "no ReLU between"),
        (lambda: nn.Linear(2, 1), "not passed through a hidden layer"),
        (lambda: nn.Sequential(nn.Conv2d(1, 1, 1), stack(nn.ReLU())), "conv2d"),
        (lambda: nn.Sequential(nn.Linear(3, 5), nn.ReLU()), "fails on rows of 2 features"),
        (lambda: stack(nn.ReLU(), end=[nn.Softmax(0)], outputs=3), "something more"),
        (lambda: Custom(lambda net, x: plain(net, x) + x[:, :1]), "skip connection"),
        (lambda: Custom(lambda net, x: plain(net, x / 2)), "before its first layer"),
        (lambda: Custom(lambda net, x: plain(net, x) * 2), "'mul' after its layer 2"),
        (lambda: Custom(lambda net, x: plain(net, x[:, [1, 0]])), "something more"),
        (lambda: Custom(lambda net, x: plain(net, x)[:, 0], outputs=2), "only a part"),
        (lambda: Custom(lambda net, x: plain(net, F.dropout(x))), "even in eval mode"),
        (lambda: Custom(lambda net, x: (plain(net, x), x)), "returns a tuple"),
        (lambda: Custom(lambda net, x: plain(net, x if len(x) < 9 else -x)), "something more"),
    ],
)
def test_other_architectures_are_refused_by_name(X, y, make, message):
    with pytest.raises(ValueError, match=message):
        audit(make(), X, y, **QUICK)


@pytest.mark.parametrize(
    ("criterion", "loss", "outputs", "factor"),
    [
        (nn.MSELoss(), "squared_error", 1, 1 / 2),
        (nn.MSELoss(), "squared_error", 3, 3 / 2),
        (nn.HuberLoss(), "huber", 3, 3),
        (nn.BCEWithLogitsLoss(), "log_loss", 1, 1),
        (nn.CrossEntropyLoss(), "log_loss", 2, 1),
        (nn.CrossEntropyLoss(), "log_loss", 3, 1),
    ],
)
def test_the_documented_conversion_of_weight_decay(X, criterion, loss, outputs, factor):
    """On balanced neurons, torch's penalised loss is a fixed multiple of our objective."""
    module, decay = stack(nn.ReLU(), outputs=outputs).double().requires_grad_(False), 0.1
    first, _, last = module
    sizes = torch.column_stack([first.weight, first.bias]).norm(dim=1)
    last.weight *= sizes / last.weight.norm(dim=0)
    target = torch.randn(40, outputs).double()
    if loss == "log_loss":
        target = torch.arange(40) % outputs if outputs > 1 else (target > 0).double()
    # An optimiser adds `decay * w` to the gradient, which is that of this sum.
    decayed = decay / 2 * sum(w.square().sum() for w in (first.weight, first.bias, last.weight))
    theirs = (criterion(module(torch.tensor(X)), target) + decayed).item()
    ours = audit(module, X, target, loss=loss, **QUICK | {"alpha": factor * decay}).objective
    assert ours == pytest.approx(factor * theirs, rel=1e-12)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("batch", [1, 3])
def test_what_torch_exports_is_read_as_the_module_is(X, tmp_path, batch):
    module = Custom(lambda net, x: plain(net, x.flatten(1)).view(x.size(0)).sigmoid())
    torch.onnx.export(module, (torch.ones(batch, 1, 2),), tmp_path / "net.onnx", dynamo=False)
    exported, direct = read_network(tmp_path / "net.onnx", X), read_network(module, X)
    exported.check_against_original(X)
    assert np.array_equal(exported.network.predict(X), direct.network.predict(X))
    assert exported.link == direct.link == "sigmoid"
