"""Thermal frames as float32 arrays in the file's own units."""

import os
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from thervis.errors import ThervisError
from thervis.files import PathLike, require_file
from thervis.images import flir
from thervis.images.photos import check_size, damaged, open_image
from thervis.images.tables import read_table

type FrameLike = np.ndarray | Image.Image | PathLike

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"BM", b"RIFF", b"GIF8", b"P5")
_GDAL_NODATA = 42113
# Lossy compression leaves grey pixels this far from equal.
_GREY_TOLERANCE = 3


def read_thermal(path: PathLike) -> np.ndarray:
    """Read a frame as float32, height x width, in the file's units (Celsius for FLIR JPEGs).

    Pixels that the file marks as missing are NaN.
    """
    path = require_file(path)
    try:
        with path.open("rb") as file:
            signature = file.read(4)
    except OSError as error:
        raise ThervisError(f"{path} may not be read. Check its permissions.") from error
    if signature in _TIFF_SIGNATURES:
        return _read_tiff(path)
    if signature.startswith(_PICTURE_SIGNATURES):
        return _read_picture(path)
    return _one_channel(read_table(path), path)


def as_frame(frame: FrameLike) -> np.ndarray:
    """A path, PIL image or array as a frame, by the same rules as `read_thermal`."""
    if isinstance(frame, str | os.PathLike):
        return read_thermal(frame)
    pixels = _pixels(frame) if isinstance(frame, Image.Image) else frame
    if np.ma.isMaskedArray(pixels):
        pixels = np.ma.filled(pixels.astype(np.float32), np.nan)
    return _one_channel(np.asarray(pixels), "The thermal frame")


def _read_picture(path: Path) -> np.ndarray:
    if radiometric := flir.read_radiometric(path):
        return _one_channel(radiometric.celsius, path)
    with open_image(path) as image:
        flir.refuse_other_radiometric(image, path)
        # Pillow would cut a 16-bit colour PNG to 8 bits.
        if image.format == "PNG" and image.mode in ("RGB", "RGBA", "LA"):
            pixels = imagecodecs.png_decode(path.read_bytes())
        else:
            pixels = _pixels(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return flir.upright(_one_channel(pixels, path), orientation)


def _pixels(image: Image.Image) -> np.ndarray:
    is_plain = image.mode.startswith(("I", "F", "L", "RGB"))
    return np.asarray(image if is_plain else image.convert("RGBA"))


def _read_tiff(path: Path) -> np.ndarray:
    import tifffile  # Late, so that commands on photos start sooner.

    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            check_size(page.imagelength, page.imagewidth, path)
            if sum(other.shape == page.shape for other in tiff.pages) > 1:
                raise ThervisError(f"{path} holds several frames. Save one frame to a file.")
            pixels = page.asarray()
            if page.axes.startswith("S"):
                pixels = np.moveaxis(pixels, 0, -1)
            if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
                pixels = page.colormap.T[pixels] >> 8
            if (missing := page.tags.valueof(_GDAL_NODATA)) is not None:
                pixels = np.where(pixels == float(missing), np.nan, pixels)
            orientation = int(page.tags.valueof("Orientation", 1))
    except ThervisError, MemoryError:
        raise
    except Exception as error:  # Codecs report damage with many exception types.
        raise damaged(path, error) from error
    return flir.upright(_one_channel(pixels, path), orientation)


def _one_channel(pixels: np.ndarray, name: object) -> np.ndarray:
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and 1 <= pixels.shape[2] <= 4)
    if not is_image or pixels.dtype.kind not in "uif":
        raise ThervisError(
            f"{name} must be numbers in height x width, not {pixels.dtype} of shape {pixels.shape}."
        )
    check_size(pixels.shape[0], pixels.shape[1], name)
    channels = np.atleast_3d(pixels).astype(np.float32)
    frame = channels[..., 0].copy()
    if channels.shape[2] in (2, 4):
        frame[channels[..., -1] == 0] = np.nan  # fully transparent
    if channels.shape[2] >= 3:
        tolerance = _GREY_TOLERANCE if pixels.dtype == np.uint8 else 0
        if (np.ptp(channels[..., :3], axis=2)[~np.isnan(frame)] > tolerance).any():
            raise ThervisError(
                f"{name} is a false-colour rendering or a photo, and holds no temperatures. "
                "Export the frame as a radiometric FLIR JPEG, a 16-bit or float TIFF, or CSV."
            )
    frame[np.isinf(frame)] = np.nan
    if np.isnan(frame).all():
        raise ThervisError(f"{name} has no valid pixels. Export it again.")
    return frame
