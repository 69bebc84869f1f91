"""Photos as uint8 RGB arrays, upright and in sRGB, whatever file they came from."""

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from thervis.errors import ThervisError
from thervis.files import PathLike, require_file

type PhotoLike = np.ndarray | Image.Image | PathLike

MAX_MEGAPIXELS = 120
# Naming the decoders keeps out those, such as EPS, that hand the file to another program.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "GIF", "PPM")

pillow_heif.register_heif_opener()


class TooLargeError(ThervisError):
    """An image is past the size limit."""


def read_image(path: PathLike) -> np.ndarray:
    """Read a photo as uint8, height x width x 3, RGB, upright."""
    with open_image(path) as image:
        return _to_rgb(image, path)


def as_photo(photo: PhotoLike) -> np.ndarray:
    """A path, PIL image or array as uint8 RGB, by the same rules as `read_image`."""
    if isinstance(photo, str | os.PathLike):
        return read_image(photo)
    if isinstance(photo, Image.Image):
        check_size(photo.height, photo.width, "The image")
        return _to_rgb(photo, "The image")
    array = np.asarray(photo)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    is_image = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if array.dtype != np.uint8 or not is_image:
        raise ThervisError(
            "A photo must be a path, a PIL image or a uint8 array of height x width x 3, "
            f"not {array.dtype} of shape {array.shape}."
        )
    check_size(array.shape[0], array.shape[1], "The image")
    return array if array.shape[2:] == (3,) else _to_rgb(Image.fromarray(array), "The image")


@contextmanager
def open_image(path: PathLike) -> Iterator[Image.Image]:
    """Open a file without decoding it. Any failure inside the block is blamed on the file."""
    path = require_file(path)
    try:
        with Image.open(path, formats=FORMATS) as image:
            check_size(image.height, image.width, path)
            yield image
    except ThervisError, MemoryError:
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except UnidentifiedImageError as error:
        raise ThervisError(
            f"{path} is not a readable image. Save it again as JPEG, PNG, TIFF, BMP, WebP or HEIC."
        ) from error
    except PermissionError as error:
        raise ThervisError(f"{path} may not be read. Check its permissions.") from error
    except Exception as error:  # Decoders report damage with many exception types.
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> ThervisError:
    return ThervisError(f"{path} is damaged ({error}). Copy it again or remove it.")


def check_size(height: int, width: int, name: object) -> None:
    if height * width == 0:
        raise ThervisError(f"{name} has no pixels.")
    if height * width > MAX_MEGAPIXELS * 1e6:
        raise _too_large(name)


def _too_large(name: object) -> ThervisError:
    return TooLargeError(
        f"{name} is over the limit of {MAX_MEGAPIXELS} megapixels. Crop or shrink it."
    )


def _to_rgb(image: Image.Image, name: object) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        counts = np.asarray(image)
        if image.mode == "F" or counts.min() < 0 or counts.max() > 65535:
            raise ThervisError(
                f"{name} holds measurements, not colours. Read it as a thermal frame (--thermal)."
            )
        # Pillow's own conversion would clip everything above 255 to white.
        image = Image.fromarray((counts >> 8).astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if profile:
        image = _to_srgb(image, profile)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" in ImageCms.getProfileDescription(source):
            return image
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, srgb, outputMode="RGB") or image
    except OSError, ImageCms.PyCMSError:
        return image  # Viewers, too, ignore a profile that is broken or made for another mode.


def to_uint8(levels: np.ndarray) -> np.ndarray:
    """Grey levels, rounded and clipped."""
    return np.clip(np.rint(levels), 0, 255).astype(np.uint8)


def data_uri(photo: np.ndarray) -> str:
    """A photo in the form that a self-contained page embeds."""
    buffer = io.BytesIO()
    Image.fromarray(photo).save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
