"""Which series of files are the streams of one recording."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path

from rgbd_face.files.images import PICTURE_SUFFIXES
from rgbd_face.sources.series import Series
from rgbd_face.sources.stream_names import is_stream_name, take_words
from rgbd_face.sources.streams import (
    COPY,
    Streams,
    Take,
    Unread,
    as_streams,
    rank,
    shared,
    with_role,
)
from rgbd_face.sources.video import VIDEO_SUFFIXES
from rgbd_face.structures.faces import Modality

_KEYS = "Name the streams with patterns, as in files.rgb='left_*.jpg' files.depth='*.png'."


def _count(take: Take) -> int:
    return sum(len(series.files) for series in take)


def _fits(lone: Series, other: Series, alone: bool) -> bool:
    """Whether two series whose names differ are one take's. `alone`: nothing else is there."""
    beside = lone.place == other.place
    if lone.whole or other.whole:
        ends = [one.label or take_words("".join(one.place[-1:])) for one in (lone, other)]
        return ends[0] == ends[1] or (beside and not (lone.label and other.label))
    if beside and alone and lone.naming and (_count([lone]) > 1) == (_count([other]) > 1):
        return True
    if lone.naming and other.naming and (lone.label != other.label if beside else other.apart):
        return False  # Both say which stream they are, so what differs is the take.
    sizes = sorted(len(series.files) for series in (lone, other))
    if beside:
        return shared(lone, other) >= 0.5 and (lone.naming > 0 or 4 * sizes[0] >= sizes[1])
    return shared(lone, other) * sizes[0] >= 0.9 * sizes[1] and (lone.naming > 0 or sizes[0] > 1)


def _is_complete(take: Take) -> bool:
    """Whether it has colour, and depth or infrared that truly goes with it."""
    color, others = with_role(take, "rgb"), [one for one in take if one.role != "rgb"]
    if not (color and others):
        return False
    if not any(one.naming or one.apart or one.whole for one in others):
        return 4 * _count(others) >= _count(color)  # Or it is a stray 16-bit file among photos.
    return any(
        one.is_map or one.apart or one.whole or one.numbers & color[0].numbers for one in others
    )


class Layout:
    """Sorts the series below `root` into recordings, files that stand alone, and the rest.

    recordings: streams that belong together, or a stream of frames that has no partner.
    singles: photos and videos.
    """

    def __init__(self, root: Path, series: Iterable[Series]) -> None:
        self.root = root
        self.recordings: list[Streams] = []
        self.singles: list[Path] = []
        self.warnings: list[str] = []
        self.unread: Unread = defaultdict(list)
        self._takes: dict[Hashable, Take] = defaultdict(list)
        for one in series:
            self._takes[self._key(one, one.label)].append(one)
        self._adopt("depth", partners={"rgb"})
        self._adopt("ir", partners={"rgb", "depth"})

        takes = [take for take in self._takes.values() if take]
        self._with_depth: dict[Path, list[Series]] = defaultdict(list)
        for take in filter(_is_complete, takes):
            chosen = self._record(take)
            self._with_depth[chosen[0].home] += [one for one in chosen if one.role == "depth"]
        rest = [take for take in takes if not _is_complete(take)]
        self._colors = {one.home: one for take in rest for one in with_role(take, "rgb")}
        self._only_maps = not (self.recordings or self._colors)
        for take in rest:
            self._place_colors(with_role(take, "rgb"))
            self._place_maps([one for one in take if one.role != "rgb"])

    def _key(self, series: Series, label: tuple[str, ...]) -> Hashable:
        """Alike for color/take1/, depth/Take_01/ and take1_rgb.avi."""
        folders = series.place[len(series.home.parts) - len(self.root.parts) :]
        return series.home, *map(take_words, folders), *filter(None, [label])

    def _adopt(self, role: Modality, partners: set[Modality]) -> None:
        """Join each lone depth or infrared to the take that it fits, though their names differ."""
        adopted: set[Series] = set()

        def is_open(take: Take) -> bool:
            is_taken = any(one.is_map and one not in adopted for one in with_role(take, role))
            return not is_taken and any(one.role in partners for one in take)

        here, below = defaultdict(list), defaultdict(list)
        for take in filter(is_open, self._takes.values()):
            here[take[0].place].append(take)
            below[take[0].place[:-1]].append(take)
        for take in list(self._takes.values()):
            lone = next((one for one in with_role(take, role) if one.is_map), None)
            if lone is None or any(one.role in partners for one in take):
                continue
            shorter = [lone.label[:-1], lone.label[1:]] if lone.label[1:] else []  # As ann_d.png.
            found = [t for s in shorter if is_open(t := self._takes.get(self._key(lone, s), []))]
            up = lone.place[:-1]
            for near in [] if found else [here[lone.place], below[up], here[up], below[lone.place]]:
                free = list(filter(is_open, near))
                if found := [t for t in free if _fits(lone, t[0], alone=len(free) == 1)]:
                    break
            # Several runs of one stream that fit become rivals, and opening says so.
            if found and not (found[1:] and (role == "ir" or any(t[0].whole for t in found))):
                adopted.update(take)
                for other in (take, *found[1:]):
                    found[0].extend(other)
                    other.clear()

    def _place_colors(self, colors: Take) -> None:
        """Colour without depth: a frame folder's stream, or else photos and videos."""
        streams: dict[Path, Take] = defaultdict(list)
        for one in colors:
            first = one.files[0]
            depths = self._with_depth.get(one.home, [])
            is_stream = (
                is_stream_name(first.stem if one.whole else first.parent.name) and one.naming
            )
            if any(depth.apart for depth in depths) and one.apart and one.naming:
                self.warnings.append(f"{first.parent} has no depth of its own name. {_KEYS}")
                is_stream = not one.whole
            elif owner := self._owner(one):
                self.unread[f"it lies among the files of {owner}, and is no stream of it"] += (
                    one.files
                )
                continue
            if first.stem.endswith("_Video") and any(o.naming for o in colors if o is not one):
                self.unread[COPY] += one.files  # KinectXEFTools writes both.
            elif is_stream or first.suffix.lower() not in (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES):
                streams[first.parent].append(one)
            else:
                self.singles += one.files
        for take in streams.values():
            self._record(take)

    def _owner(self, series: Series) -> Path | None:
        """The folder of the recording that these are previews, masks or labels of."""
        for home in (series.home, series.home.parent):
            for depth in self._with_depth.get(home, []):
                is_inside = home == series.home or not series.whole
                if (
                    is_inside
                    and depth.apart
                    and not depth.whole
                    and self._key(depth, ()) == (home,)
                ):
                    return home
                if series.files[1:] and series.numbers == depth.numbers and home == series.home:
                    return home
        return None

    def _place_maps(self, take: Take) -> None:
        """Depth or infrared without colour."""
        if not take:
            return
        lone = max(take, key=rank)
        files, color = [path for one in take for path in one.files], self._colors.get(lone.home)
        is_own_take = (lone.whole and lone.label) or self._key(lone, ()) != (lone.home,)
        is_small = len(files) == 1 and not lone.whole
        is_stray = self._with_depth.get(lone.home) or (
            color and (is_small or (lone.apart and color.whole))
        )
        if not (lone.is_map or lone.apart or lone.naming == 3 or self._owner(lone)):
            self.singles += files  # Photos and videos whose names happen to have such a word.
        elif not (lone.naming or self._only_maps) or (is_stray and not is_own_take):
            self.unread[f"it may be {lone.role}, and fits no colour. {_KEYS[:-1]}"] += files
        else:
            self._record(take)
            if color or self._with_depth.get(lone.home):
                self.warnings.append(f"{lone.files[0]} fits no colour near it. {_KEYS}")

    def _record(self, take: Take) -> Take:
        recordings, best = as_streams(take, self.unread)
        self.recordings += recordings
        return best
