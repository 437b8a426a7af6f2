"""Algorithm 1's depth chain, line by line in OpenCV, on grey levels as the thesis writes it."""

import cv2
import numpy as np


def disk(radius):
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    return (x * x + y * y <= radius * radius).astype(np.uint8)


def levels(metres):
    scaled = np.clip(np.rint((8 - metres) * np.float32(254 / 7.5)), 0, 254) + 1
    return np.where(metres > 0, scaled, 0).astype(np.uint8)


def depth_mask(depth, cut, pitch):
    """(H, W) float32 metres -> (H, W) bool."""
    height, width = depth.shape
    image = cv2.medianBlur(levels(depth[::pitch, ::pitch]), 5)
    image = cv2.copyMakeBorder(image, 0, 1, 0, 1, cv2.BORDER_REPLICATE)
    image = cv2.resize(image, None, fx=pitch, fy=pitch, interpolation=cv2.INTER_NEAREST_EXACT)
    image = np.ascontiguousarray(image[pitch // 2 :, pitch // 2 :][:height, :width])
    image = cv2.bitwise_or(cv2.Canny(image, 50, 150), image)
    image = cv2.morphologyEx(image, cv2.MORPH_CLOSE, disk(3))
    image = cv2.medianBlur(image, 5)
    image = cv2.morphologyEx(image, cv2.MORPH_OPEN, disk(5))
    image = cv2.morphologyEx(image, cv2.MORPH_CLOSE, disk(3))
    image = cv2.medianBlur(image, 15)
    image = cv2.dilate(image, disk(4))
    return image >= levels(np.float32(cut))
