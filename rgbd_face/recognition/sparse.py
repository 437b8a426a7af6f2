"""Classification by sparse representation (Wright, Yang, Ganesh, Sastry and Ma 2009)."""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from rgbd_face.ops.lasso import lasso
from rgbd_face.ops.pca import principal_axes
from rgbd_face.parts import checked
from rgbd_face.recognition.base import Classifier, Labelled, without_subject

# Values in the largest working tensor, unless a single probe needs more.
_CPU_BLOCK, _GPU_BLOCK = 2**21, 2**26


class SparseRepresentation(Classifier):
    """A probe is written as a sparse mix of all gallery images. A person's score is minus the
    length of what their own part of the mix leaves unexplained: -1 with no part in it, 0 at best.

    Args:
        components: dimensions of the gallery's principal subspace, in which the mix is found.
        penalty: weight of the mix's L1 norm. Higher uses fewer images.
        iterations: steps of the solver.
    """

    images_per_person = 20
    validates = False
    axes: Tensor
    atoms: Tensor
    subjects: Tensor

    @checked
    def __init__(
        self,
        components: PositiveInt = 128,
        penalty: PositiveFloat = 0.05,
        iterations: PositiveInt = 50,
    ) -> None:
        super().__init__()
        self.components, self.penalty, self.iterations = components, penalty, iterations
        self.register_buffer("axes", torch.empty(0))
        self.register_buffer("atoms", torch.empty(0))
        self.register_buffer("subjects", torch.empty(0, dtype=torch.int64))

    def fit(self, training: Labelled, validation: Labelled) -> dict[str, float]:
        self.axes = principal_axes(training.features, self.components)[0]
        self.subjects, order = training.subjects.sort(stable=True)
        self.atoms = self._project(training.features)[order]
        return {}

    def forget(self, subject: int) -> bool:
        kept, self.subjects = without_subject(self.subjects, subject)
        # The axes were found on their faces too, so only what the others need of them stays.
        basis = principal_axes(self.atoms[kept])[0]
        self.axes, self.atoms = self.axes @ basis, self.atoms[kept] @ basis
        return True

    def forward(self, features: Tensor) -> Tensor:
        people = int(self.subjects[-1]) + 1
        per_probe = max(len(self.atoms), people * self.atoms.shape[1])
        rows = max(1, (_GPU_BLOCK if features.is_cuda else _CPU_BLOCK) // per_probe)
        parts = self._project(features).split(rows)
        return -torch.cat([self._residuals(part, people) for part in parts])

    def _project(self, features: Tensor) -> Tensor:
        return normalize(features @ self.axes)

    def _residuals(self, probes: Tensor, people: int) -> Tensor:
        """(P, K) -> (P, people)."""
        codes = lasso(probes, self.atoms, self.penalty, self.iterations)
        probe, atom = codes.nonzero(as_tuple=True)
        # Atoms are sorted by person, so the terms of each probe and person are one run.
        runs = torch.arange(len(probes) * people, device=probes.device)
        starts = torch.searchsorted(probe * people + self.subjects[atom], runs)
        mixes = embedding_bag(
            atom, self.atoms, starts, mode="sum", per_sample_weights=codes[probe, atom]
        )
        return (mixes.unflatten(0, (len(probes), people)) - probes[:, None]).norm(dim=2)
