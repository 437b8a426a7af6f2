"""Who is in each recording, what they wear and where they go."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rgbd_face.simulation.bodies import HEAD_HEIGHT, Body
from rgbd_face.simulation.head_shape import HeadModel
from rgbd_face.simulation.photos import Sitter
from rgbd_face.simulation.population import Population
from rgbd_face.simulation.randomness import stream
from rgbd_face.simulation.scenes import Actor
from rgbd_face.simulation.walking import MAX_BYSTANDERS, Course, stand, walk

SESSIONS = (1, 2)
_TEXELS = 4


@dataclass(frozen=True)
class Role:
    """The `number`th, from 0, of a `kind`: person (a subject) or bystander."""

    kind: str
    number: int

    @property
    def subject(self) -> str:
        return f"{self.kind}{self.number + 1:03d}"


@dataclass(frozen=True)
class Take:
    """One recording."""

    session: int
    number: int
    walkers: tuple[Role, ...]
    bystanders: tuple[Role, ...]

    @property
    def name(self) -> str:
        return f"s{self.session}-walk{self.number + 1:03d}"


def plan_takes(subjects: int, walkers: int, bystanders: int) -> list[Take]:
    """Everyone walks once a session, with another partner the second time. No bystander returns."""
    takes: list[Take] = []
    for session in SESSIONS:
        order = np.roll(np.arange(subjects), (1 - session) * (walkers > 1)).tolist()
        for number, start in enumerate(range(0, subjects, walkers)):
            group = tuple(Role("person", n) for n in order[start : start + walkers])
            first = len(takes) * bystanders
            others = tuple(Role("bystander", first + n) for n in range(bystanders))
            takes.append(Take(session, number, group, others))
    return takes


class Cast:
    """All the people of one seed. Bystanders take the sitters whom the subjects leave."""

    def __init__(
        self, seed: int, subjects: int, model: HeadModel, sitters: Sequence[Sitter]
    ) -> None:
        self.seed = seed
        groups = {"person": sitters[:subjects], "bystander": sitters[subjects:][::-1]}
        self._people = {
            kind: Population((kind, seed), model, group, _TEXELS) for kind, group in groups.items()
        }

    def portrait_name(self, role: Role) -> str:
        sitter = self._people[role.kind].sitter(role.number)
        return sitter.neutral.stem if sitter else ""

    def actors(self, take: Take) -> list[Actor]:
        rng = stream(self.seed, take.name, "course")
        course = Course.draw(rng)
        # The gap is one swing of the weave, which keeps the two on opposite sides.
        starts = rng.uniform(0.45, 0.7) + rng.permutation([0, rng.uniform(1.7, 2.1)])
        moves = [(role, walk, at) for role, at in zip(take.walkers, starts, strict=False)]
        places = rng.permutation(MAX_BYSTANDERS)
        moves += [(role, stand, at) for role, at in zip(take.bystanders, places, strict=False)]
        actors = []
        for role, move, at in moves:
            head = self._people[role.kind].head(role.number, take.session)
            key = (self.seed, role.subject, take.session)
            # Even height changes between sessions, so that only the head says who someone is.
            height = HEAD_HEIGHT + stream(*key, "height").uniform(-0.14, 0.18)
            body = Body.draw(stream(*key, "clothes"), head.skin_colour, height)
            motion = move(course, at, height, key, head.paint.device)
            actors.append(Actor(role.subject, head, body, motion))
        return actors
