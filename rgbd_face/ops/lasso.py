"""Sparse codes for a batch of vectors over one dictionary."""

import torch
from torch import Tensor
from torch.nn.functional import softshrink

# How far each step shrinks the codes. It sets the speed of convergence, and not the answer.
_SHRINK = 0.05
_OVER_RELAXATION = 1.8


def lasso(targets: Tensor, atoms: Tensor, penalty: float, iterations: int) -> Tensor:
    """Minimise |target - code @ atoms|^2 / 2 + penalty |code|_1 by ADMM.

    Args:
        targets: (P, D), of about unit length.
        atoms: (G, D), likewise. Only a D x D system is solved, so G may be large.

    Returns:
        (P, G) codes, most of them exactly 0.

    >>> lasso(torch.tensor([[1.0, 0.05]]), torch.eye(2), penalty=0.1, iterations=100)
    tensor([[0.9000, 0.0000]])
    """
    ridge = torch.eye(atoms.shape[1], device=atoms.device) * (penalty / _SHRINK)
    inverse = torch.linalg.inv(atoms.T @ atoms + ridge)
    # The codes plus the scaled dual variable, from which both follow.
    state = targets.new_zeros(len(targets), len(atoms))
    for _ in range(iterations):
        codes = softshrink(state, _SHRINK)
        dual = state - codes
        misfit = torch.addmm(targets, codes.sub_(dual), atoms, alpha=-1)
        state.sub_(dual, alpha=_OVER_RELAXATION)
        state.addmm_(misfit @ inverse, atoms.T, alpha=_OVER_RELAXATION)
    return softshrink(state, _SHRINK)
