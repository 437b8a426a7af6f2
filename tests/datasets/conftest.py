import numpy as np
import pytest
from PIL import Image

# Where the face is in every 540-pixel portrait.
FACE = np.array([175, 160, 365, 410])


@pytest.fixture
def photo(shared, tmp_path, monkeypatch):
    """Save portraits, each (person, side, x, y), on a grey ground. Gives the first face's box."""
    monkeypatch.setenv("RGBD_FACE_WEIGHTS", str(shared / "weights"))
    portraits = sorted((shared / "data/london-faces").glob("*neutral.jpg"))

    def save(name, *people, size=(400, 300), light=1.0):
        picture = Image.new("RGB", size, (200, 200, 200))
        for person, side, x, y in people:
            picture.paste(Image.open(portraits[person]).resize((side, side)), (x, y))
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        picture.point(lambda level: level * light).save(tmp_path / name)
        return FACE * people[0][1] / 540 + people[0][2:] * 2 if people else None

    return save


@pytest.fixture
def noise(tmp_path):
    """Save a small picture that no other seed gives."""

    def save(name, seed, size=32, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(256, size=(size, size, 3), dtype="u1")
        Image.fromarray(pixels).save(tmp_path / name, **options)
        return name

    return save
