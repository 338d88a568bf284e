"""The weight-decay objective and its gradient in float32, by hand: autograd is slower."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import one_hot, softplus

from benchmarks.problem import Problem, Weights

Block = tuple[Tensor, Tensor]
_Forward = tuple[Tensor, Tensor, float]  # activations, the loss's slopes, and its sum


class Network:
    """All parameters live in the flat `theta`, and `backward` fills `theta.grad`.

    X is (d, rows) and Y is (c, rows): the other layouts made some products five times slower.
    """

    def __init__(self, problem: Problem, width: int) -> None:
        d, c = problem.X.shape[1], problem.n_outputs
        y = torch.tensor(problem.y)
        self._X = torch.tensor(problem.X, dtype=torch.float32).T.contiguous()
        self._Y = (one_hot(y, c).T if c > 1 else y[None]).float().contiguous()
        self._squared, self._one_output = problem.loss == "squared_error", c == 1
        self._forward = self._squared_error if self._squared else self._log_loss
        self._shapes = [(d, width), (c, width), (c, 1)]

        self.theta = torch.zeros(width * (d + c) + c)
        self.theta.grad = torch.zeros_like(self.theta)
        self._U, self._A, self._b = self.parts(self.theta)
        self._dU, self._dA, self._db = self.parts(self.theta.grad)
        self._U.uniform_(-1, 1).div_((d - 1) ** 0.5)  # the default of torch.nn.Linear
        self._A.uniform_(-1, 1).div_(width**0.5)
        self._decay = torch.full_like(self.theta, problem.alpha)
        self._decay[-c:] = 0
        self._workspace = torch.empty(
            len(y), width
        )  # fresh pages at each step would double its cost

    def weights(self) -> Weights:
        intercept = self._b[:, 0]
        if self._squared:  # the stored one suits only the last batch
            means = sum(self._hidden(X).sum(0) for X, _ in self.blocks(1024)) / self._X.shape[1]
            intercept = self._Y.mean() - self._A @ means
        return Weights(self._U.numpy(), self._A.numpy().T, intercept.numpy())

    def blocks(self, rows: int, shuffle: bool = False) -> list[Block]:
        """All rows, in blocks of nearly equal size and at most `rows` each."""
        X, Y, n = self._X, self._Y, self._X.shape[1]
        if shuffle:
            order = torch.randperm(n)
            X, Y = X.index_select(1, order), Y.index_select(1, order)
        count = -(-n // rows)
        return list(zip(X.tensor_split(count, 1), Y.tensor_split(count, 1), strict=True))

    def backward(self, blocks: list[Block], with_value: bool = False) -> float:
        """Differentiate the mean loss over these blocks plus the decay; return it on request."""
        scale, value = 1 / sum(X.shape[1] for X, _ in blocks), 0.0
        torch.mul(self.theta, self._decay, out=self.theta.grad)
        if with_value:
            value = self.theta.grad.double().dot(self.theta.double()).item() / 2
        for (X, _), (H, R, loss) in zip(blocks, self._forward(blocks, with_value), strict=True):
            value += scale * loss
            self._dA.addmm_(R, H, alpha=scale)
            if not self._squared:
                self._db.add_(R.sum(1, keepdim=True), alpha=scale)
            if self._one_output:  # spares two passes over a (rows, width) array
                self._dU.addcmul_(torch.mm(X * R, H.sign_()), self._A, value=scale)
            else:
                self._dU.addmm_(X, torch.mm(R.T, self._A).mul_(H.sign_()), alpha=scale)
        return value

    def _squared_error(self, blocks: list[Block], with_value: bool) -> Iterator[_Forward]:
        """Holds the intercept at its optimum, which L-BFGS repays with far fewer steps."""
        hidden, errors, row = [], [], 0
        for X, Y in blocks:
            hidden.append(self._hidden(X, row))
            errors.append(torch.addmm(Y, self._A, hidden[-1].T, beta=-1))
            row += X.shape[1]
        self._b.fill_(-torch.cat(errors, 1).mean().item())
        for H, R in zip(hidden, errors, strict=True):
            R.add_(self._b)
            yield H, R, R[0].dot(R[0]).item() / 2 if with_value else 0.0

    def _log_loss(self, blocks: list[Block], with_value: bool) -> Iterator[_Forward]:
        for X, Y in blocks:
            H = self._hidden(X)
            outputs, loss = torch.addmm(self._b, self._A, H.T), 0.0
            if with_value:
                normaliser = softplus(outputs) if self._one_output else outputs.logsumexp(0)
                loss = (normaliser - (outputs * Y).sum(0)).sum().item()
            chances = outputs.sigmoid_() if self._one_output else outputs.softmax(0)
            yield H, chances.sub_(Y), loss

    def _hidden(self, X: Tensor, row: int = 0) -> Tensor:
        return torch.mm(X.T, self._U, out=self._workspace[row : row + X.shape[1]]).relu_()

    def parts(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split([rows * columns for rows, columns in self._shapes])
        return [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]
