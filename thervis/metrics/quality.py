"""How close a restored image is to its original: per image, on all channels, with no border cut."""

import math

import numpy as np
from skimage.metrics import structural_similarity

MAX_PSNR = 100.0  # what identical images score, so that means stay finite
SSIM_WINDOW = 11


def psnr(original: np.ndarray, restored: np.ndarray, peak: float = 255) -> float:
    """Peak signal-to-noise ratio in dB."""
    error = np.mean(np.square(np.subtract(original, restored, dtype=np.float64)))
    return min(10 * math.log10(peak**2 / error), MAX_PSNR) if error else MAX_PSNR


def ssim(original: np.ndarray, restored: np.ndarray, peak: float = 255) -> float:
    """Structural similarity as Wang et al. define it: an 11x11 Gaussian window of sigma 1.5."""
    return float(
        structural_similarity(
            original.astype(np.float64),
            restored.astype(np.float64),
            data_range=peak,
            channel_axis=2 if original.ndim == 3 else None,
            gaussian_weights=True,
            use_sample_covariance=False,
        )
    )
