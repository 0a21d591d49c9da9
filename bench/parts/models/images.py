"""Real photographs, as inputs for ResNet-50. They are the samples that scikit-image installs."""

import numpy as np
from skimage import data, transform

from parts.harness.pliant_cli import Array

PHOTOGRAPHS = [
    "astronaut",
    "chelsea",
    "coffee",
    "hubble_deep_field",
    "immunohistochemistry",
    "retina",
    "rocket",
]
# Of each colour in ImageNet, by which the model expects its pixels to be normalised.
MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]


def sample(count: int, height: int = 224, width: int = 224, seed: int = 0) -> Array:
    """Seeded crops of each photograph in turn, as [count, 3, height, width]."""
    random, crops = np.random.default_rng(seed), []
    for position in range(count):
        photograph = getattr(data, PHOTOGRAPHS[position % len(PHOTOGRAPHS)])()
        side = int(min(photograph.shape[:2]) * random.uniform(0.6, 1))
        top, left = (random.integers(size - side + 1) for size in photograph.shape[:2])
        crop = transform.resize(photograph[top : top + side, left : left + side], (height, width))
        crops.append(((crop - MEAN) / DEVIATION).transpose(2, 0, 1))
    return np.array(crops, np.float32)
