"""The data of the heavy jobs, from Debian's packages and scikit-image's photos.

Fashion-MNIST is by Xiao, Rasul and Vollgraf (2017; MIT licence), and the voice prompts are
Asterisk's (Creative Commons). `root` is where the packages are installed or unpacked.
"""

import gzip
from functools import partial

import numpy as np
from scipy.fft import dct, dctn, rfft, rfftfreq
from scipy.io import wavfile
from skimage import color, util

from benchmarks.suite import photo

PACKAGES = "dataset-fashion-mnist asterisk-core-sounds-{en,es,fr,it,ru}-wav"
PHOTOS = "astronaut", "camera", "chelsea", "coffee", "rocket", "brick", "grass", "coins"
FRAME, HOP, BANDS, CEPSTRA = 200, 80, 23, 13


def files(root, pattern):
    if not (found := sorted(root.glob(pattern))):
        raise SystemExit(f"Nothing matches {root / pattern}. Run: apt-get install {PACKAGES}")
    return found


def pixels(root):
    """70,000 images of 784 grey values in [0, 1), dequantised."""
    paths = files(root, "usr/share/datasets/fashion-mnist/*images*")
    images = b"".join(gzip.decompress(path.read_bytes())[16:] for path in paths)
    levels = np.frombuffer(images, np.uint8).reshape(-1, 784)
    return (levels + np.random.default_rng(0).random(levels.shape)) / 256


def principal_scores(count, root):
    X = pixels(root)
    X -= X.mean(0)
    return X @ np.linalg.eigh(X.T @ X).eigenvectors[:, : -count - 1 : -1]


def patches(root, each=25_000):
    """The 63 cosine coefficients, less the mean, of `each` dequantised 8 × 8 patches a photo."""
    # Its draws follow those of `pixels` in one stream.
    rng, found = np.random.Generator(np.random.PCG64(0).advance(70_000 * 784)), []
    for image in map(photo, PHOTOS):
        grey = 255 * util.img_as_float(color.rgb2gray(image) if image.ndim == 3 else image)
        grey += rng.random(grey.shape) - 0.5
        top, left = (rng.integers(size - 7, size=(each, 1, 1)) for size in grey.shape)
        found.append(grey[top + np.arange(8)[:, None], left + np.arange(8)])
    return dctn(np.concatenate(found), axes=(1, 2), norm="ortho").reshape(-1, 64)[:, 1:]


def speech(root):
    """Every other 25 ms frame at 8 kHz, as mel cepstra with two orders of differences."""
    mels = np.log1p(rfftfreq(256, 1 / 8000) / 700)
    knots = np.linspace(mels[2], mels[-3], BANDS + 2)
    bank = np.array([np.interp(mels, knots, peak) for peak in np.eye(BANDS + 2)[1:-1]])
    found = []
    for path in files(root, "usr/share/asterisk/**/*.wav"):
        if len(wave := wavfile.read(path)[1]) < 4 * FRAME:
            continue
        wave = wave + np.random.default_rng(0).standard_normal(len(wave))  # Silence has no log.
        wave = wave[1:] - 0.97 * wave[:-1]
        frames = wave[np.arange(0, len(wave) - FRAME + 1, HOP)[:, None] + np.arange(FRAME)]
        powers = abs(rfft(frames * np.hamming(FRAME), 256)) ** 2
        orders = [dct(np.log(powers @ bank.T), norm="ortho")[:, :CEPSTRA]]
        for _ in range(2):
            orders.append(np.gradient(orders[-1], axis=0))
        found.append(np.hstack(orders))
    return np.concatenate(found)[::2]


# Each job's k, its covariance type, and its rows.
JOBS = {
    "fashion50": (50, "full", partial(principal_scores, 50)),
    "fashion200": (10, "full", partial(principal_scores, 200)),
    "patches": (64, "full", patches),
    "speech": (256, "diag", speech),
    "fashion784": (100, "diag", pixels),
}
