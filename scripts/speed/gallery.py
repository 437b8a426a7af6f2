"""A gallery of random templates, at two sizes: storing, setting its threshold, and matching."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from rgbd_face.enrolment.calibration import FALSE_ALARM
from rgbd_face.enrolment.store import open_gallery
from rgbd_face.enrolment.templates import Templates
from rgbd_face.enrolment.watchlist import Watchlist
from rgbd_face.recognition.pixels import Pixels
from scripts.speed.bench import Bench, require

_LENGTH, _FACES_A_TRACK, _FACES_A_PERSON = 128, 25, 100


def enrol_and_match(templates: Templates, device: torch.device) -> float:
    """The share of people whose first face is matched to them."""
    with tempfile.TemporaryDirectory() as folder:
        with open_gallery(Path(folder, "people.db"), "create") as gallery:
            gallery.set(simulated=True, false_alarm=FALSE_ALARM)
            gallery.add(templates)
            threshold = Watchlist(Pixels(), templates.to(device)).threshold
        with open_gallery(Path(folder, "people.db"), "read") as gallery:
            known = Watchlist(Pixels(), gallery.templates().to(device), threshold=threshold)
    probes = templates.features[::_FACES_A_PERSON].to(device)
    people = torch.arange(len(probes), device=device)
    return float((known.similarities(probes, people).argmax(1) == people).double().mean())


def run(bench: Bench) -> None:
    for count in (10_000, 100_000):
        rows, noise = np.arange(count), torch.Generator().manual_seed(0)
        people = torch.randn(count // _FACES_A_PERSON, _LENGTH, generator=noise)
        features = people[rows // _FACES_A_PERSON] + torch.randn(count, _LENGTH, generator=noise)
        groups = {"subject": rows // _FACES_A_PERSON, "track": rows // _FACES_A_TRACK}
        labels = pd.DataFrame(groups).map("{:06d}".format)
        labels = labels.assign(stranger=0, origin="random", provenance='{"subject": ""}')
        work = partial(
            enrol_and_match, Templates(features, torch.ones(count), labels), bench.device
        )
        require(work(), 1, "the gallery")
        given = f"{count:,} templates"
        bench.compare("Enrol, calibrate, reopen, match", given, count, work, None, "all matched")
