"""True accepts against false ones as a threshold moves: ROC, DET, EER, TAR at FAR, DIR at FPIR."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rgbd_face.metrics.identification import interval, resampling_weights

# Intervals are worked out at this many thresholds from each kind of trial.
_THRESHOLDS = 500
# No more scores than this are sorted, or counted at once.
_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """Trials that should be accepted and trials that should not. A score at the threshold passes.

    genuine: (n,) scores. Minus infinity never passes.
    impostor: (m,) scores, or (m, S) where each probe makes S claims.
    genuine_people, impostor_people: (n,) and (m,) whose probe each is, counting from 0.
    holds_genuine: the genuine scores are among `impostor` too, which saves copying a large matrix.
    """

    genuine: Tensor
    impostor: Tensor
    genuine_people: Tensor
    impostor_people: Tensor
    holds_genuine: bool = False

    @property
    def impostor_count(self) -> int:
        return self.impostor.numel() - self.holds_genuine * len(self.genuine)

    @cached_property
    def curve(self) -> tuple[Tensor, Tensor]:
        """False and true accept rates, rising, from the strictest threshold to the laxest.

        With very many impostors, some points are left out of the curve's level stretches.
        """
        scores = [self.genuine, self._impostor_sample]
        if self.impostor.numel() > _AT_ONCE:
            above = self.genuine.nextafter(self.genuine.new_tensor(torch.inf))
            scores += [above[self.genuine > -torch.inf]]
            scores[1] = self._quantiles(scores[1])
        false, true = (counts[0] for counts in self._passed(scores, 1))
        return false[:-1] / false[-1], true[:-1] / true[-1]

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
        people = int(max(self.genuine_people.max(), self.impostor_people.max())) + 1
        thresholds = [self._quantiles(s) for s in (self.genuine, self._impostor_sample)]
        weights, rates = resampling_weights(people), []
        for counts in self._passed(thresholds, people):
            passed = weights @ counts
            rates.append(passed[:, :-1] / passed[:, -1:])
        has_both = (rates[0] + rates[1]).isfinite().all(1)
        return rates[0][has_both], rates[1][has_both]

    @cached_property
    def _impostor_sample(self) -> Tensor:
        scores, draws = self.impostor.flatten(), torch.Generator().manual_seed(0)
        if len(scores) > _AT_ONCE:
            scores = scores[torch.randint(len(scores), (_AT_ONCE,), generator=draws)]
        others = scores[~torch.isin(scores, self.genuine)] if self.holds_genuine else scores
        return others if len(others) else scores

    @staticmethod
    def _quantiles(scores: Tensor) -> Tensor:
        """Dense among the highest scores, where low false accept rates are decided."""
        shares = torch.cat([torch.linspace(0, 1, _THRESHOLDS), torch.logspace(-6, 0, _THRESHOLDS)])
        return scores.sort(descending=True).values[(shares.double() * (len(scores) - 1)).long()]

    def _passed(self, thresholds: list[Tensor], people: int) -> tuple[Tensor, Tensor]:
        """How many impostor and genuine trials of each of `people` (1 pools them) pass.

        Each is (people, T + 2) float64: 0, a count at each distinct threshold from the highest
        down, and then all.
        """
        rising = (-torch.cat(thresholds)).unique()
        rising = rising[rising < torch.inf]
        width = len(rising) + 2

        def count(scores: Tensor, who: Tensor) -> Tensor:
            scores = scores.reshape(len(scores), -1)
            counts, step = torch.zeros(people * width).double(), _AT_ONCE // scores.shape[1] + 1
            for part, own in zip(scores.split(step), (who % people).split(step), strict=True):
                cells = (
                    torch.bucketize(-part.contiguous(), rising) + 1 + own[:, None] * width
                ).flatten()
                counts.index_add_(0, cells, counts.new_ones(1).expand(len(cells)))
            return counts.view(people, width).cumsum_(1)

        true = count(self.genuine, self.genuine_people)
        false = count(self.impostor, self.impostor_people)
        return false.sub_(true) if self.holds_genuine else false, true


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
