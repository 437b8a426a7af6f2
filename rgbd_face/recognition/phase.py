"""The settings of one stage of gradient descent."""

from pydantic import FilePath, NonNegativeFloat, PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

# One epoch's number, and its mean losses and accuracies.
Epoch = dict[str, float]


@dataclass(frozen=True, config={"extra": "forbid"})
class Phase:
    """AdamW, with a learning rate that warms up and then falls along a cosine.

    weight_decay: on the weights and not the biases, as AdamW scales it.
    skip: do not train. With a checkpoint, its weights are used as they are.
    checkpoint: weights to start from, as an earlier run wrote them. Earlier phases are left out.
    steps: train for this many batches in all, whatever the amount of data. The epochs share them.
    """

    epochs: PositiveInt
    learning_rate: PositiveFloat
    weight_decay: NonNegativeFloat = 0.01
    batch_size: PositiveInt = 128
    skip: bool = False
    checkpoint: FilePath | None = None
    steps: PositiveInt | None = None
