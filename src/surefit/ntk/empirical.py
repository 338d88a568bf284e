"""The empirical tangent kernel of a torch module, at its present weights.

    K(x, x') = sum over outputs k and trainable weights w of  d f_k(x) / dw * d f_k(x') / dw

A linear layer's gradient is the outer product of its input and its output's gradient, so its share
is a product of two small kernels. Other weights' gradients are taken row by row, a block at a time.
"""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from surefit.core.runtime.arguments import is_count
from surefit.core.runtime.errors import InputError, import_extra, require_memory
from surefit.ntk.tangent_kernel import slices

_BLOCK_BYTES = 2**29
_MOST_BLOCK_ROWS, _ROWS_AT_ONCE, _PROBE_ROWS = 2048, 64, 5

# For each plain linear layer: its input and its output's gradient, and whether its weight and its
# bias are trained. Then the other weights' gradients, side by side.
Gradients = tuple[list[tuple[Any, Any, bool, bool]], Any]


def empirical_kernel(
    module: Any, X: ArrayLike, Y: ArrayLike | None = None, *, output: int | None = None
) -> NDArray:
    """The tangent kernel of a torch module: inner products of its gradients in the weights.

    A copy is run in float64 and in eval mode, on the module's device. Weights that do not require
    gradients are left out. `min_eigenvalue` and `kernel_margin` take the result.

    Parameters
    ----------
    module : torch.nn.Module
        It takes a batch of rows, and gives a tensor with one entry or one row for each.
    X : array or tensor of shape (n, ...)
        Rows as the module takes them, such as images.
    Y : array or tensor of shape (k, ...), optional
        By default X, and then the result is exactly symmetric.
    output : int, optional
        The kernel of this output alone. By default the outputs' kernels are added up.

    Returns
    -------
    ndarray of shape (n, k)

    Examples
    --------
    >>> import torch
    >>> from surefit import ntk
    >>> ntk.empirical_kernel(torch.nn.Linear(2, 1), [[1.0, 0.0], [1.0, 2.0]])
    array([[2., 2.],
           [2., 6.]])
    """
    torch = import_extra("torch", purpose="The empirical kernel")
    if not isinstance(module, torch.nn.Module) or not any(
        weights.requires_grad for weights in module.parameters()
    ):
        raise InputError(
            f"A {type(module).__name__} has no weights that require gradients. Pass a torch module "
            "that has some, or export a surefit model with to_torch."
        )
    private = deepcopy(module).double().eval()
    rows = _as_batch(torch, private, X, "X")
    others = rows if Y is None or Y is X else _as_batch(torch, private, Y, "Y")
    purpose = f"A kernel matrix of {len(rows):,} by {len(others):,}"
    require_memory(8 * len(rows) * len(others), purpose=purpose, remedy="Use fewer rows.")
    with torch.enable_grad():
        K = _Jacobian(torch, private, rows[:_PROBE_ROWS]).kernel(rows, others, output)
    if not np.isfinite(K).all():
        raise InputError("The module's gradients are not finite. Check its weights and the rows.")
    return K


def _as_batch(torch: Any, module: Any, values: Any, name: str) -> Any:
    """Whole numbers stay as they are only for a module that looks them up."""
    is_tensor = isinstance(values, torch.Tensor)
    try:
        rows = values.detach() if is_tensor else torch.tensor(np.array(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers. Pass the module's input.") from error
    if not (rows.ndim and len(rows) and torch.isfinite(rows).all()):
        raise InputError(f"{name} is empty, or has NaN or infinity. Pass finite rows.")
    looks_up = any(isinstance(each, torch.nn.Embedding) for each in module.modules())
    rows = rows if looks_up and not rows.is_floating_point() else rows.double()
    return rows.to(next(module.parameters()).device)


class _Jacobian:
    def __init__(self, torch: Any, module: Any, probe: Any) -> None:
        self._torch, self._module = torch, module
        # The product rule needs a layer that takes each row once, and shares no weight.
        self._layers = [each for each in module.modules() if type(each) is torch.nn.Linear]
        self._layers = [each for each, plain in self._plain_layers(probe) if plain]
        shortcut = {id(weights) for layer in self._layers for weights in layer.parameters()}
        self._rest = {
            name: weights.detach()
            for name, weights in module.named_parameters()
            if weights.requires_grad and id(weights) not in shortcut
        }
        size = sum(weights.numel() for weights in self._rest.values())
        size += sum(sum(layer.weight.shape) for layer in self._layers)
        self._step = int(np.clip(_BLOCK_BYTES // (8 * size), 1, _MOST_BLOCK_ROWS))

    def kernel(self, rows: Any, others: Any, output: int | None) -> NDArray:
        if output is not None and not (is_count(output, 0) and output < self._n_outputs):
            raise InputError(
                f"output={output!r}, but the module has {self._n_outputs}. Give a number from 0."
            )
        K, is_square = np.zeros((len(rows), len(others))), others is rows
        for k in range(self._n_outputs) if output is None else [output]:
            for own in slices(len(rows), self._step):
                left = self._gradients(rows[own], k)
                for other in slices(own.stop if is_square else len(others), self._step):
                    is_same = is_square and other == own
                    right = left if is_same else self._gradients(others[other], k)
                    K[own, other] += _inner(left, right).numpy(force=True)
        if is_square:
            for row in range(len(K)):
                K[:row, row] = K[row, :row]
        return K

    def _run(self, rows: Any) -> tuple[Any, dict[Any, list[tuple[Any, Any]]]]:
        """The outputs (n, c), and each layer's input and output at every call."""
        calls: dict[Any, list[tuple[Any, Any]]] = {layer: [] for layer in self._layers}

        def record(layer: Any, inputs: tuple[Any, ...], result: Any) -> Any:
            result = result if result.requires_grad else result.requires_grad_()
            calls[layer].append((inputs[0].detach().clone() if inputs else None, result))
            return result.clone()  # An activation may work in place.

        hooks = [layer.register_forward_hook(record) for layer in self._layers]
        try:
            outputs = self._module(rows.clone())
            return outputs.reshape(len(rows), -1), calls
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The module gives no tensor for rows of shape {tuple(rows.shape[1:])} "
                f"({str(error).partition(chr(10))[0]}). Pass the rows as it takes them."
            ) from error
        finally:
            for hook in hooks:
                hook.remove()

    def _plain_layers(self, probe: Any) -> Iterator[tuple[Any, bool]]:
        torch, (outputs, calls) = self._torch, self._run(probe)
        self._n_outputs = outputs.shape[1]
        mixed = torch.sum(
            outputs * outputs.new_tensor(np.cos(range(outputs.numel()))).view_as(outputs)
        )
        for layer, own in calls.items():
            trained = [weights for weights in layer.parameters() if weights.requires_grad]
            if not (trained and len(own) == 1 and own[0][1].shape[:-1] == (len(probe),)):
                yield layer, False
                continue
            (inputs, result), options = own[0], {"retain_graph": True, "materialize_grads": True}
            slopes, *found = torch.autograd.grad(mixed, [result, *trained], **options)
            expected = (slopes.T @ inputs if each.ndim == 2 else slopes.sum(0) for each in trained)
            yield (
                layer,
                all(torch.allclose(a, b, 1e-9, 0) for a, b in zip(found, expected, strict=True)),
            )

    def _gradients(self, rows: Any, k: int) -> Gradients:
        torch, factors, rest = self._torch, [], []

        def one_output(weights: dict[str, Any], row: Any) -> Any:
            return torch.func.functional_call(self._module, weights, row[None]).reshape(-1)[k]

        for part in rows.split(_ROWS_AT_ONCE if self._rest else len(rows)):
            if self._layers:
                outputs, calls = self._run(part)
                inputs, results = zip(*(own[0] for own in calls.values()), strict=True)
                slopes = torch.autograd.grad(outputs[:, k].sum(), results, materialize_grads=True)
                factors.append([*inputs, *slopes])
            found = {}
            if self._rest:
                by_row = torch.func.vmap(torch.func.grad(one_output), (None, 0))
                found = by_row(self._rest, part.clone())
            flat = [each.detach().reshape(len(part), -1) for each in found.values()]
            rest.append(torch.cat([part.new_zeros((len(part), 0), dtype=torch.float64), *flat], 1))
        joined, count = [torch.cat(each) for each in zip(*factors, strict=True)], len(self._layers)
        layers = [
            (a, b, layer.weight.requires_grad, layer.bias is not None and layer.bias.requires_grad)
            for layer, a, b in zip(self._layers, joined[:count], joined[count:], strict=True)
        ]
        return layers, torch.cat(rest)


def _inner(left: Gradients, right: Gradients) -> Any:
    total = left[1] @ right[1].T
    for (inputs, slopes, weight, bias), other in zip(left[0], right[0], strict=True):
        total += (slopes @ other[1].T) * (weight * (inputs @ other[0].T) + bias)
    return total
