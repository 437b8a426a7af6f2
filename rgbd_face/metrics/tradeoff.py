"""True accepts against false ones as a threshold moves: ROC, DET, EER, TAR at FAR, DIR at FPIR."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rgbd_face.metrics.identification import interval, resampling_weights

# Intervals are worked out at this many thresholds from each kind of trial.
_THRESHOLDS = 500


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """Trials that should be accepted and trials that should not. A score at the threshold passes.

    genuine, impostor: (n,) and (m,) scores. Minus infinity never passes.
    genuine_people, impostor_people: whose probe each trial is, counting from 0.
    """

    genuine: Tensor
    impostor: Tensor
    genuine_people: Tensor
    impostor_people: Tensor

    @cached_property
    def curve(self) -> tuple[Tensor, Tensor]:
        """False and true accept rates, rising, from the strictest threshold to the laxest."""
        scores, order = torch.cat([self.genuine, self.impostor]).sort(descending=True)
        is_genuine = order < len(self.genuine)
        # Tied scores pass together, so only the last of each run is a point of the curve.
        is_point = (scores != scores.roll(-1)).index_fill(0, torch.tensor(-1), True)
        is_point &= scores > -torch.inf
        false, true = (
            torch.nn.functional.pad(kind.cumsum(0)[is_point], (1, 0)).double() / kind.sum()
            for kind in (~is_genuine, is_genuine)
        )
        return false, true

    def equal_error_rate(self) -> tuple[float, tuple[float, float]]:
        """The rate and its 95% interval."""
        return float(_equal_error(*self.curve)), interval(_equal_error(*self._resampled))

    def rate_at(self, false_rate: float) -> tuple[float, tuple[float, float]]:
        """The best true accept rate within `false_rate`, and its 95% interval."""
        point, resampled = (_within(*c, false_rate) for c in (self.curve, self._resampled))
        return float(point), interval(resampled)

    @cached_property
    def _resampled(self) -> tuple[Tensor, Tensor]:
        """(resamples, thresholds) false and true accept rates, resampling people."""
        ranked = [scores.sort(descending=True).values for scores in (self.genuine, self.impostor)]
        # Dense among the highest impostor scores, where low false accept rates are decided.
        even, dense = torch.linspace(0, 1, _THRESHOLDS), torch.logspace(-6, 0, _THRESHOLDS)
        picks = [s[(at * (len(s) - 1)).long()] for s in ranked for at in (even, dense)]
        thresholds = torch.cat(picks).unique()
        thresholds = thresholds[thresholds > -torch.inf].flip(0)
        people = int(max(self.genuine_people.max(), self.impostor_people.max())) + 1
        weights, rates, width = resampling_weights(people), [], len(thresholds) + 2
        for scores, who in (
            (self.impostor, self.impostor_people),
            (self.genuine, self.genuine_people),
        ):
            first_passed = torch.bucketize(-scores, -thresholds) + 1
            counts = torch.bincount(who * width + first_passed, minlength=people * width)
            passed = weights @ counts.view(people, width).cumsum(1).double()
            rates.append(passed[:, :-1] / passed[:, -1:])
        has_both = (rates[0] + rates[1]).isfinite().all(1)
        return rates[0][has_both], rates[1][has_both]


def _within(false: Tensor, true: Tensor, limit: float) -> Tensor:
    return (true * (false <= limit + 1e-12)).amax(-1)


def _equal_error(false: Tensor, true: Tensor) -> Tensor:
    """Where the line through the curve's points, and on to (1, 1), has equal error rates."""
    false, true = (torch.nn.functional.pad(rate, (0, 1), value=1) for rate in (false, true))
    excess = false - (1 - true)
    after = (excess < 0).sum(-1, keepdim=True)
    ends = torch.cat([after - 1, after], dim=-1)
    (low, high), (start, stop) = (x.gather(-1, ends).unbind(-1) for x in (excess, false))
    return start + (stop - start) * low / (low - high)
