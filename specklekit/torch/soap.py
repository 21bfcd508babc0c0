"""An optimiser for a few small matrices, whose gradients are strongly correlated, as those of speckle features are."""

from dataclasses import dataclass

import torch
from torch import Tensor

_MOMENTUM = 0.9
_MEMORY = 0.98  # of the squared gradients
_STEPS_A_BASIS = 40  # finding the eigenvectors costs about ten steps
_EARLY_STEPS = 10  # in which each step finds them, since the statistics are still new


@dataclass
class _State:
    mean: Tensor
    square: Tensor
    """In the basis of the eigenvectors."""
    of_rows: Tensor
    of_columns: Tensor
    row_basis: Tensor
    column_basis: Tensor


class Soap:
    """Adam in the eigenvectors of each gradient's row and column covariances, after SOAP (Vyas and others, 2024)."""

    def __init__(self, matrices: list[Tensor], weight_decay: float) -> None:
        self._matrices = matrices
        self._weight_decay = weight_decay
        self._steps = 0
        self._states = []
        for matrix in matrices:
            rows, columns = (torch.zeros(size, size) for size in matrix.shape)
            self._states.append(
                _State(torch.zeros_like(matrix), torch.zeros_like(matrix), rows, columns, rows, columns)
            )

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Move each matrix along its gradient, which is then cleared."""
        self._steps += 1
        for matrix, state in zip(self._matrices, self._states, strict=True):
            assert matrix.grad is not None
            matrix *= 1 - rate * self._weight_decay
            matrix -= rate * self._direction(matrix.grad, state)
            matrix.grad = None

    def _direction(self, gradient: Tensor, state: _State) -> Tensor:
        state.of_rows.addmm_(gradient, gradient.T, beta=_MEMORY)
        state.of_columns.addmm_(gradient.T, gradient, beta=_MEMORY)
        if self._steps < _EARLY_STEPS or self._steps % _STEPS_A_BASIS == 0:
            state.row_basis = _eigenvectors(state.of_rows)
            state.column_basis = _eigenvectors(state.of_columns)
        left, right = state.row_basis, state.column_basis

        state.mean.lerp_(gradient, 1 - _MOMENTUM)
        state.square.lerp_((left.T @ gradient @ right).square(), 1 - _MEMORY)
        mean = left.T @ state.mean @ right / (1 - _MOMENTUM**self._steps)  # both averages start from zero
        spread = (state.square / (1 - _MEMORY**self._steps)).sqrt()
        # After a change of basis, a direction may have the spread of one that no gradient reached.
        return left @ (mean / (spread + 1e-12)).clamp(-1, 1) @ right.T


def _eigenvectors(covariance: Tensor) -> Tensor:
    """Rows that no gradient reaches fade towards zero, where the solver would not converge without the floor."""
    scaled = covariance / (covariance.trace() + 1e-30) + 1e-9 * torch.eye(len(covariance))
    vectors: Tensor = torch.linalg.eigh(scaled).eigenvectors
    return vectors
