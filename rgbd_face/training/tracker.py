"""What a run tells an experiment tracker."""

from typing import Any

from rgbd_face.recognition.phase import Epoch


class Tracker:
    """Ignores everything. Subclass it to follow a run."""

    def start(self, *, simulated: bool) -> None:
        """The data is read and training is about to begin."""

    def epoch(self, phase: str, figures: Epoch) -> None:
        """An epoch of a phase has ended."""

    def result(self, metrics: dict[str, Any]) -> None:
        """As metrics.json. Its breakdowns hold the user's own labels, which may be names."""
