"""Every op keeps to its input's device, and gives there what it gives on the CPU."""

import importlib
import inspect
import pkgutil
from cProfile import Profile

import pytest
import torch
from torch.utils._pytree import tree_leaves

import rgbd_face.ops
from rgbd_face.ops import degradation, exposure, lbp, padding, relief
from rgbd_face.ops.augmentation import Augmenter
from rgbd_face.ops.cropping import Cropper
from rgbd_face.ops.depth_cleanup import MedianCleanup
from rgbd_face.ops.depth_enhancement import LayeredBilateral, MarkovRandomField
from rgbd_face.ops.depth_mask import nearer_than, outlined_depth
from rgbd_face.ops.distance import similarity
from rgbd_face.ops.drawn_faces import draw_faces
from rgbd_face.ops.edge_alignment import Edges, align_edges
from rgbd_face.ops.entropy import local_entropy
from rgbd_face.ops.flatness import face_relief
from rgbd_face.ops.gabor import gabor_magnitudes
from rgbd_face.ops.hog import hog, pyramid_hog
from rgbd_face.ops.inpainting import inpaint
from rgbd_face.ops.intensity import standardise, to_unit_range
from rgbd_face.ops.lasso import lasso
from rgbd_face.ops.nms import batched_nms, rank_in_frame
from rgbd_face.ops.outlines import outlines, shrink
from rgbd_face.ops.pca import pca_whitening, principal_axes
from rgbd_face.ops.registration import register
from rgbd_face.ops.roi import box_distances, roi_align
from rgbd_face.ops.saliency import saliency
from rgbd_face.ops.sift import grid_sift
from rgbd_face.structures import Camera, Detections, Frames, Intrinsics
from tests.fake_device import FAKE, FakeDevice, forget_cached_constants

LENS = Intrinsics(60, 60, 31.5, 31.5, 64, 64, (0.05, -0.02, 1e-3, -1e-3))
RIG = Camera(LENS.resized(192, 192), LENS, translation=(-0.03, 0.002, 0.004))


class Inputs:
    """Four faces, and a box in each."""

    def __init__(self, faces, device):
        self.faces = faces[::18].to(device)
        self.rgb, self.depth, self.ir = self.faces.tensors().values()
        self.frames = Frames(self.rgb, self.depth, self.ir)
        self.frame = torch.arange(4).to(device)
        self.boxes = torch.tensor([[9.3, 6.1, 52.2, 58.4], [-4.1, 20.7, 30.2, 66.3]] * 2).to(device)
        self.found = Detections(self.frame, self.boxes, self.boxes[:, None, 2:] * marks(device))
        # Noise leaves no two pixels level, so rounding decides no comparison.
        noise = torch.rand(4, 1, 64, 64, generator=seeded()).to(device)
        self.grey = (self.rgb[:, 1:2] + noise) / 256
        self.vectors = self.grey[0, 0] / 4
        self.draws = HostDraws(device)


class HostDraws(degradation.Draws):
    """The CPU's random numbers on any device."""

    def __init__(self, device):
        super().__init__(4, seeded())
        self.device = device

    def uniform(self, *limits, **channels):
        return super().uniform(*limits, **channels).to(self.device)

    def noise(self, like):
        return super().noise(like.cpu().contiguous()).to(self.device)


def marks(device):
    return torch.tensor([[3, 3], [7, 3], [5, 5], [3.5, 7], [6.5, 7]]).to(device) / 10


def seeded():
    return torch.Generator().manual_seed(0)


def aligned_board(x):
    depth = x.depth.new_full((1, 160, 200), 3.0)
    depth[:, 50:110, 60:130] = 1
    edges = Edges.of([((depth * 60).byte().roll(8, -1).expand(3, -1, -1), depth)])
    lens = Intrinsics(160, 160, 99.5, 79.5, 200, 160)
    return depth.new_tensor([align_edges(edges, Camera(lens, lens)).moved]).round()


def best_boxes(x):
    def work():
        found = Detections(x.frame * 0, x.boxes, scores=x.frame / 4 + 0.1)
        found = padding.keep(found, found.scores > 0)
        rows = batched_nms(found.frame, found.boxes, found.scores, 0.5)
        return padding.put(x.frame * 0, rows, padding.take(found, rows).frame + 1), []

    return padding.Lengths().run([x.rgb], work)[0]


OPS = {
    "augment": lambda x: Augmenter()(x.faces, seeded()).tensors(),
    "degrade": lambda x: (
        degradation.degrade_colour(degradation.relight(x.rgb.float(), x.draws), x.draws),
        degradation.blur_colour(x.rgb.float(), x.draws.between(1, 3), x.draws),
        degradation.blend_faces(x.rgb.float(), x.draws),
        degradation.degrade_depth(x.faces.depth, x.draws),
    ),
    "misalign": lambda x: degradation.misalignment(8, x.draws),
    "crop": lambda x: Cropper(32, align=True)(x.frames, x.found).tensors(),
    "expose": lambda x: (exposure.expose(x.rgb.float()), *exposure.darkness_and_blur(x.rgb / 4)),
    "align": lambda x: Cropper(32, template=(marks("cpu") * 32).tolist(), reach=1.3)(
        x.frames, x.found
    ).tensors(),
    "inpaint": lambda x: inpaint(x.depth, x.depth > 0),
    "relief maps": lambda x: relief.relief_maps(relief.resize_depth(x.faces.depth, 16)),
    "median": lambda x: MedianCleanup(speck=3)(x.depth, x.rgb),
    "mrf": lambda x: MarkovRandomField()(x.depth, x.rgb),
    "bilateral": lambda x: LayeredBilateral()(x.depth, x.rgb),
    "depth chain": lambda x: nearer_than(outlined_depth(x.depth, 2), x.frame + 2.0),
    "similarity": lambda x: [
        similarity(x.vectors, x.vectors[:9] + 0.1, metric)
        for metric in ("cosine", "euclidean", "chi_square")
    ],
    "entropy": lambda x: local_entropy(x.rgb, valid=x.rgb > 20),
    "relief": lambda x: face_relief(x.depth, x.frame, x.boxes).nan_to_num(0),
    "gabor": lambda x: gabor_magnitudes(x.grey, (4, 8), 4),
    "hog": lambda x: (hog(x.grey, 8, 2), pyramid_hog(x.grey)),
    "intensity": lambda x: standardise(to_unit_range(x.rgb, "rgb")),
    "lasso": lambda x: lasso(x.vectors[:4], x.vectors[8::8], 0.1, 10),
    "lbp": lambda x: lbp.uniform_labels(lbp.lbp(x.grey)),
    "patch lbp": lambda x: (lbp.three_patch_lbp(x.grey), lbp.four_patch_lbp(x.grey)),
    "outlines": lambda x: outlines(shrink(x.rgb, x.depth, 32)[1]),
    "edge alignment": aligned_board,
    "patches": lambda x: roi_align(x.rgb, x.frame, x.boxes[:, [0, 0, 2, 2]], 24, antialias=False),
    "distances": lambda x: box_distances(x.depth, x.frame, x.boxes),
    "register": lambda x: register(x.depth, RIG, x.ir),
    "saliency": lambda x: saliency(x.rgb),
    "sift": lambda x: grid_sift(x.grey, 16, 3),
    "axes": lambda x: principal_axes(x.vectors, 3)[0].abs(),
    "whitening": lambda x: [part.abs() for part in pca_whitening(x.vectors, 3, 0.5)],
    "drawn faces": lambda x: draw_faces(2, 16, (16 * marks("cpu")).tolist()).to(x.rgb.device),
    "specks": lambda x: exposure.fill_specks(x.rgb.float()),
    "padding": best_boxes,
    "suppress": lambda x: rank_in_frame(batched_nms(x.frame * 0, x.boxes, x.frame / 4, 0.5)),
}


def assert_agree(ours, expected):
    for own, theirs in zip(tree_leaves(ours), tree_leaves(expected), strict=True):
        assert own.dtype == theirs.dtype
        own, theirs = own.cpu().double(), theirs.double()
        assert theirs.any()
        # Rounding moves the odd value to the next level, bin or pixel.
        assert ((own - theirs).abs() <= 1e-3 * theirs.abs().max()).double().mean() >= 0.99


def test_the_table_reaches_every_op(faces):
    forget_cached_constants()
    with Profile() as profile:
        for op in OPS.values():
            op(Inputs(faces, "cpu"))
        with FakeDevice():  # A CPU pads nothing.
            best_boxes(Inputs(faces, FAKE))
    reached = {entry.code for entry in profile.getstats()}
    modules = pkgutil.iter_modules(rgbd_face.ops.__path__, "rgbd_face.ops.")
    public = {
        inspect.unwrap(value).__code__
        for module in (importlib.import_module(found.name) for found in modules)
        for name, value in inspect.getmembers(module, inspect.isroutine)
        if value.__module__ == module.__name__ and not name.startswith("_")
    }
    assert len(public) > 50
    assert public - reached == set()


@pytest.mark.cuda
@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_a_gpu_agrees_with_the_cpu(op, faces):
    ours = op(Inputs(faces, "cuda"))
    assert all(tensor.is_cuda for tensor in tree_leaves(ours))
    assert_agree(ours, op(Inputs(faces, "cpu")))


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_no_tensor_is_left_on_the_host(op, faces):
    with FakeDevice():
        ours = op(Inputs(faces, FAKE))
        assert {tensor.device for tensor in tree_leaves(ours)} == {FAKE}
    assert_agree(ours, op(Inputs(faces, "cpu")))


@pytest.mark.parametrize(
    "slip", [lambda x: x + torch.ones(3), lambda x: torch.ones(3)[x > 0], lambda x: x.numpy()]
)
def test_the_fake_device_catches_a_slip(slip):
    with FakeDevice(), pytest.raises(RuntimeError, match="mixes"):
        slip(torch.ones(3, device=FAKE) * 2)
