import cv2
import numpy as np
import torch
from scipy.ndimage import gaussian_filter

from rgbd_face.ops.sift import grid_sift


def test_each_patch_is_nearest_to_opencvs_descriptor_of_the_same_place(device):
    texture = gaussian_filter(np.random.default_rng(0).random((64, 64)), 3)
    image = cv2.normalize(texture, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
    # OpenCV's four cells span six keypoint sizes.
    points = [cv2.KeyPoint(x, y, 4, 0) for y in (11.5, 31.5, 51.5) for x in (11.5, 31.5, 51.5)]
    theirs = cv2.SIFT.create().compute(image, points)[1]
    theirs = np.sqrt(theirs / theirs.sum(1, keepdims=True))
    # kornia puts the angle first, and counts it the other way round.
    theirs = theirs.reshape(9, 16, 8)[..., -np.arange(8)].transpose(0, 2, 1).reshape(9, 128)

    ours = grid_sift(torch.tensor(image / 255, device=device).float()[None, None], 24, 3)
    cosines = ours[0].cpu().numpy() @ theirs.T
    assert cosines.argmax(1).tolist() == list(range(9))
    assert cosines.diagonal().min() > 0.9  # The two weight and smooth a patch differently.
