"""What the name of a file or folder says about the stream in it."""

import re
from functools import lru_cache

from rgbd_face.structures.faces import Modality

NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORDS: dict[Modality, str] = {
    "rgb": "colou?rs?|rgba?|bgr[ax]?",
    "depth": "depths?",
    "ir": "infra-?red|infra|n?ir",
}
# Words that come with a stream's, and do not tell one take from another.
_FILLER = (
    "images?|imgs?|frames?|maps?|pictures?|videos?|streams?|data|raw|aligned|registered|"
    "transformed|to|png|jpe?g|mat|npy"
)
_KNOWN = re.compile(
    "|".join([*(f"(?P<{name}>{words})" for name, words in _WORDS.items()), _FILLER]), re.IGNORECASE
)
# A word ends where its case changes, as in ColorFrame and IRFrame. RGB-D is one word.
_WORD = re.compile(r"(?i:[a-z]*rgb[-+]?d(?![a-z])|infra-red)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_GAPS = " _-."


def _parts(word: str) -> list[re.Match[str]]:
    """The known words that `word` is made of, as in rgbimage; none if it has anything else."""
    parts = list(_KNOWN.finditer(word))
    return parts if sum(len(part[0]) for part in parts) == len(word) else []


@lru_cache(maxsize=1024)
def stream_named(name: str) -> Modality | None:
    """The stream that a name speaks of. Of several, depth comes first, except in `rgb_to_depth`."""
    parts = [part for word in _WORD.findall(name) for part in _parts(word)]
    words = [part[0].lower() for part in parts]
    said = {
        part.lastgroup for part in parts[: words.index("to") or None if "to" in words else None]
    }
    order: tuple[Modality, ...] = ("depth", "ir", "rgb")
    return next((modality for modality in order if modality in said), None)


def is_stream_name(name: str) -> bool:
    """Whether a name is one stream's and nothing more, like `depth`."""
    return bool((match := _KNOWN.fullmatch(name)) and match.lastgroup)


@lru_cache(maxsize=1024)
def take_name(name: str) -> str:
    """What is left of a name without its stream words, and so is the same for each stream.

    >>> take_name("001_Kinect_FE_1COLOR"), take_name("rgb_image1_07"), take_name("Depth")
    ('001_Kinect_FE_1', '1_07', '')
    """
    rest = _WORD.sub(lambda word: "" if _parts(word[0]) else word[0], name)
    return re.sub(f"([{re.escape(_GAPS)}])[{re.escape(_GAPS)}]+", r"\1", rest).strip(_GAPS)


def take_words(name: str) -> tuple[str, ...]:
    """`take_name` as lower-case words and unpadded numbers, to compare names by."""
    words = re.findall(r"\d+|[^\W\d_]+", take_name(name).lower())
    return tuple(word.lstrip("0") or "0" for word in words)


def numbers_in(name: str) -> tuple[float, ...]:
    return tuple(map(float, NUMBER.findall(name)))
