"""Radiometric JPEGs: FLIR's are decoded, other makers' are recognised and refused."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from thervis.errors import ThervisError
from thervis.images.photos import open_image, read_image

# Thermal cameras keep raw counts in these segments. Ordinary JPEGs have little or nothing there.
_VENDOR_SEGMENTS = {f"APP{number}" for number in range(3, 11)}
_SMALLEST_RAW_FRAME = 80 * 60 * 2  # bytes
_RAW_DATA_RECORD = 1  # the key that flyr misses in a plain photo


def is_flir(image: Image.Image) -> bool:
    """Whether a JPEG has FLIR's data segments. The cameras' plain photos have them too."""
    return any(data.startswith(b"FLIR\0") for _, data in getattr(image, "applist", ()))


def refuse_other_radiometric(image: Image.Image, path: Path) -> None:
    """Refuse a JPEG whose visible pixels are only a thermal camera's preview, even a grey one."""
    if not hasattr(image, "applist"):
        return
    maker = str(image.getexif().get(ExifTags.Base.Make, "")).strip("\0 ")
    hidden = sum(len(data) for name, data in image.applist if name in _VENDOR_SEGMENTS)
    if is_flir(image):
        raise ThervisError(
            f"{path} is a FLIR camera's photo or preview, and holds no temperatures. "
            "Give its radiometric JPEG, or export the frame as TIFF or CSV."
        )
    if hidden >= _SMALLEST_RAW_FRAME or maker.upper().startswith("DJI"):
        raise ThervisError(
            f"{path} is a radiometric JPEG or preview from {maker or 'an unknown maker'}, and only "
            "FLIR's can be decoded. Export its temperatures as TIFF or CSV with the maker's tools."
        )


@dataclass(frozen=True)
class Radiometric:
    celsius: np.ndarray
    photo: np.ndarray | None


def read_radiometric(path: Path) -> Radiometric | None:
    """What a FLIR radiometric JPEG holds, or None for any other picture."""
    with open_image(path) as image:
        if not is_flir(image):
            return None
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)

    import flyr  # Late, so that commands on photos start sooner.

    try:
        thermogram = flyr.unpack(str(path))
        with np.errstate(all="ignore"):  # Counts outside the calibration become NaN.
            celsius = thermogram.celsius.astype(np.float32)
    except Exception as error:  # flyr raises whatever its parser trips on.
        if isinstance(error, KeyError) and error.args == (_RAW_DATA_RECORD,):
            return None
        raise ThervisError(
            f"{path} is a FLIR JPEG whose temperatures cannot be decoded ({error!r}). "
            "Copy it from the camera again, or export it as TIFF or CSV."
        ) from error
    photo = thermogram.optical
    return Radiometric(
        upright(celsius, orientation), None if photo is None else upright(photo, orientation)
    )


def read_pair_photo(path: Path) -> np.ndarray:
    """The visible image of a pair: a FLIR file's embedded photo, or any other file's picture."""
    radiometric = read_radiometric(path)
    if radiometric is None:
        return read_image(path)
    if radiometric.photo is None:
        raise ThervisError(f"{path} is a FLIR file with no embedded photo. Pair it with a photo.")
    return radiometric.photo


def is_pair(path: Path) -> bool:
    """Whether a file holds both a frame and a photo."""
    try:
        radiometric = read_radiometric(path)
    except ThervisError:
        return False
    return radiometric is not None and radiometric.photo is not None


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation to uint8 RGB or float32 pixels."""
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return np.array(ImageOps.exif_transpose(image))
