"""`thervis demo`: both papers' restoration, and classification, on one real photo."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jinja2
import numpy as np

from thervis.data.degradation import Degradation
from thervis.data.transforms import enlarge
from thervis.errors import ThervisError
from thervis.experiments.samples import sample_photo
from thervis.files import write_text
from thervis.images.gallery import Gallery
from thervis.inference.loading import load_classifier, load_restorer
from thervis.metrics.quality import psnr, ssim
from thervis.progress import say

_GENERATOR = b'<meta name="generator" content="thervis">'


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    gallery: Gallery


def demo(out: Path) -> Path:
    """Write a self-contained report.html into `out`, and return its path."""
    report = out / "report.html"
    if report.exists() and not (report.is_file() and _GENERATOR in report.read_bytes()):
        raise ThervisError(f"{report} exists and thervis did not write it. Choose another --out.")

    sharp = sample_photo()
    blurred = Degradation().blur(sharp, seed=0)
    deblurred = _restored(blurred, "deblur", "pi-nmd", "compact-deblur")
    small, _ = Degradation().pair("upscale", sharp, seed=0)
    upscaled = _restored(small, "upscale", "plant-sr-visible", "compact-sr-visible")
    sections = [
        Section(
            "Deblurring",
            "Simulated camera shake, along a path of 30 pixels. pi-nmd is the paper's network, "
            "and compact-deblur is the default.",
            _scored(sharp, {"blurred input": blurred, **deblurred}),
        ),
        Section(
            "Classification",
            "The three likeliest of pi-clas-flowers' 28 classes, and a Grad-CAM map of the "
            "evidence for the first. Red marks the strongest.",
            _classified({"sharp": sharp, "blurred": blurred, "deblurred": deblurred["pi-nmd"]}),
        ),
        Section(
            "Super-resolution",
            "Shrunk to 100x100 and enlarged three times. plant-sr-visible is the paper's network, "
            "and compact-sr-visible is the default.",
            _scored(sharp, {"bicubic": enlarge(small), **upscaled}),
        ),
    ]
    template = resources.files("thervis.experiments").joinpath("demo.html").read_text("utf-8")
    write_text(report, jinja2.Template(template, autoescape=True).render(sections=sections))
    return report


def _restored(photo: np.ndarray, task: str, *names: str) -> dict[str, np.ndarray]:
    return {name: load_restorer(name, task)(photo) for name in names}


def _scored(original: np.ndarray, pictures: Mapping[str, np.ndarray]) -> Gallery:
    captioned = {"original": original}
    for name, picture in pictures.items():
        scores = f"PSNR {psnr(original, picture):.2f} dB, SSIM {ssim(original, picture):.3f}"
        say(f"{name:<20} {scores}")
        captioned[f"{name}\n{scores}"] = picture
    return Gallery(captioned)


def _classified(pictures: Mapping[str, np.ndarray]) -> Gallery:
    classifier = load_classifier("pi-clas-flowers")
    captioned = {}
    for name, picture in pictures.items():
        prediction = classifier(picture, explain=True)
        ranking = [f"{label} {probability:.0%}" for label, probability in prediction.top(3)]
        say(f"{name:<20} {ranking[0]}")
        captioned["\n".join([name, *ranking])] = prediction.overlay()
    return Gallery(captioned)
