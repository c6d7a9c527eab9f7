"""Models that take gradients match PyTorch at every size, or are refused."""

import math

import pytest
import torch
from torch import func, nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import atenforge
from atenforge.converters.frontends.eager.tests.matching import assert_matches, matrices, op_types
from atenforge.converters.frontends.structures import leaves

torch.manual_seed(0)
NET = nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 2))
ENCODER = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, batch_first=True)
CONVOLUTIONS = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.SiLU(), nn.AdaptiveAvgPool2d(1))
GRU = nn.GRU(2, 3, batch_first=True)
LSTM, LSTM_CELL = nn.LSTM(2, 3, num_layers=2, bidirectional=True, proj_size=2), nn.LSTMCell(4, 3)
RNN = nn.RNN(2, 3, nonlinearity="relu", bias=False)
NORMS = nn.Sequential(
    nn.BatchNorm1d(2), nn.GroupNorm(1, 2, 0.5), nn.InstanceNorm1d(2, 0.5), nn.LayerNorm(2, 0.5)
).eval()
for _tensor in (*NORMS.parameters(), NORMS[0].running_mean, NORMS[0].running_var):
    nn.init.uniform_(_tensor, 0.5, 1.5)
ROWS = [x for position, x in enumerate(matrices()) if position % 4 == 0]
X = ROWS[0][0]


def gradient(function, *, order=1):
    def model(x):
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            y = function(x)
            for _ in range(order):
                (y,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return y

    return model


def in_place(x):
    y = x.new_zeros(len(x), 6)
    y[:, 1:5] = x * x
    y[0].mul_(3)
    return y


def with_a_check(x):
    if (x > 1e6).any():
        raise ValueError("too large")
    return x * x


def by_the_size(x):
    return x.exp() if len(x) > 2 else x * x


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.scale, ctx.rows = scale, x.shape[0]
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, slope):
        (x,) = ctx.saved_tensors
        slope = slope.clone()
        slope[x.abs() > 1] = 0
        return -ctx.scale * slope * x / ctx.rows, None


FUNCTIONS = {
    "layers": NET,
    "norms": lambda x: NORMS(x.view(-1, 2, 2)),
    "attention": lambda x: ENCODER(x[None]),
    "convolutions": lambda x: CONVOLUTIONS(x[None, None]),
    "gru": lambda x: GRU(x.view(-1, 2, 2))[0],
    "lstm": lambda x: torch.cat([y.flatten() for y in leaves(LSTM(x.view(-1, 2, 2).transpose(0, 1)))]),
    "rnn and a cell": lambda x: RNN(x.view(-1, 2, 2).transpose(0, 1))[1] * torch.add(*LSTM_CELL(x)),
    "beside a frozen loop": lambda x: x.square() * torch.no_grad()(GRU)(x[None, :, :2])[0].sum(),
    "product of dynamic sizes": lambda x: (x @ x.T / 4) @ (x @ x.T / 4),
    "reshape that copies": lambda x: x.T.reshape(-1)[1:] * x.flatten()[:-1],
    "slices and indices": lambda x: x[1:, ::2].sum() * x[torch.arange(len(x)).flip(0), -1] + x[x > 0].sum(),
    "pieces": lambda x: torch.mul(*x.chunk(2, 1)) + torch.stack(x.unbind(1)).sum() * x.split([1, 3], 1)[0],
    "running sums": lambda x: x.cumsum(0) + x.cummax(0).values * x.cummin(0).values + x.logcumsumexp(0),
    "products": lambda x: x.prod(0) + x.tanh().prod(),
    "variances": lambda x: x.var() + x.std() + x.var(0, correction=0),
    "determinant": lambda x: torch.linalg.det(x @ x.T / 20 + torch.eye(len(x))),
    "losses": lambda x: functional.mse_loss(x, x.flip(0).cos()) + functional.cross_entropy(x, x.softmax(1)),
    "weighted loss": lambda x: functional.cross_entropy(
        x.view(-1, 2, 2), x.view(-1, 2, 2).sigmoid(), torch.tensor([1.0, 3.0]), reduction="none", label_smoothing=0.2
    ),
    "resizing": lambda x: functional.interpolate(x[None, None], scale_factor=1.5, mode="bilinear"),
    "resizing to a size": lambda x: functional.interpolate(x[None], scale_factor=1.7, recompute_scale_factor=True),
    "linear of a transpose": lambda x: NET(torch.stack([x, x * x]).transpose(0, 1)),
    "spectrum": lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 0.5j, x.shape) + torch.fft.fft(x, dim=0).real,
    "differences": lambda x: x.diff(dim=0).sum() + torch.kron(x, x[:, :2]).mean(),
    "sorted": lambda x: x.take_along_dim(x.argsort(0), 0) * x + x.masked_select(x > 0).sum(),
    "distances": lambda x: functional.cosine_similarity(x[:, None], x[None], dim=2) + torch.cdist(x, x + 1),
    "pairs": lambda x: torch.sub(*x[torch.triu_indices(len(x), len(x), 1)]).square().sum() + x,
    "in place": in_place,
    "a check": with_a_check,
    "a branch on a size": by_the_size,
    "checkpointed": lambda x: checkpoint(NET, x, use_reentrant=False),
    "custom backward": lambda x: Reversed.apply(x * 2, 0.5) * x,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_gradient_holds_at_every_size(name):
    assert_matches(gradient(FUNCTIONS[name]), ROWS)


@pytest.mark.parametrize(
    "name", ["layers", "norms", "convolutions", "product of dynamic sizes", "in place", "custom backward"]
)
def test_so_does_a_second_derivative(name):
    assert_matches(gradient(lambda x: FUNCTIONS[name](x / 4), order=2), ROWS)


@torch.enable_grad()
def saliency(x):
    x = x.clone().requires_grad_()
    NET(x).amax(1).sum().backward()
    return x.grad.abs()


@torch.enable_grad()
def with_hooks(x):
    slopes = []
    hidden = NET[0](x)
    hidden.register_hook(slopes.append)
    activated = NET[1](hidden)
    activated.retain_grad()
    NET.zero_grad()
    NET[2](activated).square().sum().backward()
    return slopes[0] * activated.grad, NET[0].weight.grad


@torch.enable_grad()
def descent(x):
    for _ in range(len(x)):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(NET(x).square().sum(), x)
        x = (x - 0.1 * slope).detach()
    return x


def clipped(x):
    slope = gradient(NET)(x).detach()
    return slope / slope.norm() if slope.norm() > 0.5 else slope


def dual(x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(NET(forward_ad.make_dual(x, x.cos()))).tangent


def gradients_for_each_row(x):
    def loss(parameters, row):
        return func.functional_call(NET, parameters, row).square().sum()

    return func.vmap(func.grad(loss), (None, 0))({name: w.detach() for name, w in NET.named_parameters()}, x)


def energy(x):
    return (NET(x) * x[..., 1:3] + x[..., ::2] * x[..., -1:]).square().mean() + x[0].sum() ** 2


MODELS = {
    "backward": saliency,
    "hooks": with_hooks,
    "in a loop": descent,
    "before a branch": clipped,
    "grad": func.grad(energy),
    "grad of grad": func.grad(lambda x: func.grad(energy)(x).square().sum()),
    "grad and value": func.grad_and_value(lambda x: ENCODER(x[None])[0, -1].sin().sum()),
    "grad through writes": func.grad(lambda x: functional.pad(in_place(x), (2, 1), "circular").sin().cumsum(1).sum()),
    "jvp through writes": lambda x: func.jvp(in_place, (x,), (x.cos(),)),
    "jvp through norms": lambda x: func.jvp(lambda z: NORMS(z.view(-1, 2, 2)), (x,), (x.cos(),)),
    "grad through norms for each row": func.vmap(func.grad(lambda row: NORMS(row.view(1, 2, 2)).sin().sum())),
    "grad through gelu for each row": func.vmap(
        func.grad(lambda row: (functional.gelu(row) * functional.gelu(-row, approximate="tanh")).sum())
    ),
    "grad with a branch on a size": func.grad(lambda x: by_the_size(x).sum() / math.sqrt(len(x))),
    "vjp": lambda x: func.vjp(NET, x)[1](x[:, :2])[0],
    "jvp": lambda x: func.jvp(NET, (x,), (x.cos(),)),
    "jvp of grad": lambda x: func.jvp(func.grad(energy), (x,), (x.cos(),))[1],
    "dual numbers": dual,
    "jacrev": func.jacrev(NET),
    "jacfwd": func.jacfwd(NET),
    "hessian": func.hessian(energy),
    "jacrev for each row": func.vmap(func.jacrev(NET)),
    "jacfwd for each row": func.vmap(func.jacfwd(NET)),
    "hessian for each row": func.vmap(func.hessian(energy)),
    "weights' gradients for each row": gradients_for_each_row,
    "functional jacobian": lambda x: torch.autograd.functional.jacobian(lambda z: NET(z).sum(0), x),
    "vectorized jacobian": lambda x: torch.autograd.functional.jacobian(lambda z: NET(z).sum(0), x, vectorize=True),
    "functional hvp": lambda x: torch.autograd.functional.hvp(energy, x, x.cos()),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_way_to_take_one(name):
    assert_matches(MODELS[name], ROWS)


def test_the_weights_keep_their_gradients_and_verify_turns_autograd_on():
    def model(x):
        layer.zero_grad()
        (layer(x) * x.requires_grad_().sum()).square().sum().backward()
        return layer.weight.grad, x.grad

    layer = nn.Linear(4, 2)
    layer.bias.grad = before = torch.ones(2)
    assert atenforge.verify(model, X, dynamic_axes={"x": [0]}).ok
    assert layer.weight.grad is None and layer.bias.grad is before and before.eq(1).all()


@pytest.mark.parametrize("layer", [nn.Conv1d(4, 6, 3, 2, 1, groups=2), nn.ConvTranspose1d(4, 2, 3, 2, 1, 1)])
def test_a_penalty_on_gradients_trains_a_convolution(layer):
    @torch.enable_grad()
    def model(x):
        variables = [x.T[None].detach().requires_grad_(), *layer.parameters()]
        slopes = torch.autograd.grad(layer(variables[0]).tanh().sum(), variables, create_graph=True)
        return torch.autograd.grad(sum(slope.square().mean() for slope in slopes), variables)

    assert_matches(model, ROWS)


def test_a_loop_round_a_gradient_stays_a_loop():
    assert "Loop" in op_types(assert_matches(descent, ROWS))


def by_the_values(x):
    return x.exp() if x.sum() > 0 else x * x


def written_by_the_values(x):
    y = x * 1
    if x.sum() > 0:
        y.mul_(2)
    return y


def until_small(x):
    while x.norm() > 1:
        x = x / 2
    return x


@pytest.mark.parametrize("function", [by_the_values, written_by_the_values, until_small])
def test_a_gradient_through_what_the_values_decide_is_refused(function):
    with pytest.raises(atenforge.ExportError, match=r"gradients_test.py:\d+: .*(if|while) x"):
        atenforge.export(gradient(function), X)


def test_a_recurrent_layer_has_one_derivative_at_any_length():
    first = gradient(lambda x: GRU(x[None, :, :2])[0])
    program = atenforge.export(first, X, dynamic_axes={"x": [0]})
    for x in (X[:1], X.repeat(3, 1)):
        torch.testing.assert_close(program(x)[0], first(x))
    with pytest.raises(atenforge.ExportError, match="second derivative through a recurrent layer needs"):
        atenforge.export(gradient(lambda x: GRU(x[None, :, :2])[0], order=2), X, dynamic_axes={"x": [0]})


def test_a_loop_that_a_gradient_passes_through_needs_a_fixed_length():
    def function(x):
        return sum(row * row for row in x)

    with pytest.raises(atenforge.ExportError, match="needs a fixed value for dim 0 of x"):
        atenforge.export(gradient(function), X, dynamic_axes={"x": [0]})
    program = atenforge.export(gradient(function), X, dynamic_shapes=({0: torch.export.Dim.AUTO},), verify=True)
    assert list(program.model.graph.inputs[0].shape) == [5, 4]


def test_one_side_of_a_branch_leaves_no_gradient_for_the_other():
    def model(x):
        by_the_size(x.requires_grad_()).sum().backward()
        return x.grad

    with pytest.warns(UserWarning, match="holds only for sizes that take the example's path"):
        program = atenforge.export(model, X, dynamic_axes={"x": [0]})
    torch.testing.assert_close(program(X[:3]), (X[:3].exp(),))
    with pytest.raises(atenforge.ExportError, match="take another path"):
        program(X[:2])


def test_a_dynamic_axis_that_is_broadcast_fails_the_run():
    def model(x, y):
        return gradient(lambda z: z * y)(x)

    program = atenforge.export(model, (X, X), dynamic_axes={"x": [0], "y": [0]})
    torch.testing.assert_close(program(X[:2], X[2:4])[0], model(X[:2], X[2:4]).detach())
    with pytest.raises(atenforge.ExportError, match="need equal sizes"):
        program(X[:1], X)
