import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms

from thervis import ThervisError, read_image
from thervis.images.photos import as_photo

TURNS = Image.Transpose
# What a camera stores, for each EXIF orientation, when the upright picture is given.
STORED = {
    2: TURNS.FLIP_LEFT_RIGHT,
    3: TURNS.ROTATE_180,
    4: TURNS.FLIP_TOP_BOTTOM,
    5: TURNS.TRANSPOSE,
    6: TURNS.ROTATE_90,
    7: TURNS.TRANSVERSE,
    8: TURNS.ROTATE_270,
}


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.png", {}, 0),
        ("a.BMP", {}, 0),
        ("a.tiff", {"compression": "tiff_lzw"}, 0),
        ("a.webp", {"lossless": True}, 0),
        ("장미 사진.jpg", {"format": "PNG"}, 0),
        ("a.JPEG", {"quality": 98, "subsampling": 0}, 1.5),
        ("a.heic", {"quality": -1, "chroma": 444}, 1.5),
    ],
)
def test_every_format_gives_the_same_picture(tmp_path, photo, save, name, options, tolerance):
    assert difference(read_image(save(tmp_path / name, photo, **options)), photo) <= tolerance


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp", "heic"])
def test_every_orientation_loads_upright(tmp_path, texture, suffix):
    upright = texture(0, 64, 96)
    for orientation in range(1, 9):
        image = Image.fromarray(upright)
        if orientation > 1:
            image = image.transpose(STORED[orientation])
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        image.save(path := tmp_path / f"{orientation}.{suffix}", exif=exif.tobytes(), quality=95)
        assert difference(read_image(path), upright) < 6, orientation
        assert np.array_equal(as_photo(Image.open(path)), read_image(path))


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGBA", "CMYK", "1"])
def test_every_mode_gives_its_colours(tmp_path, photo, mode):
    image = Image.fromarray(photo).convert(mode)
    image.save(path := tmp_path / "a.tiff")
    expected = photo if mode in ("RGBA", "CMYK") else np.array(image.convert("RGB"))
    assert np.array_equal(read_image(path), expected)


def test_what_transparency_hides_stays_hidden(tmp_path, photo, save):
    path = save(tmp_path / "a.png", np.dstack([photo, np.zeros(photo.shape[:2], "u1")]))
    assert (read_image(path) == 255).all()


def test_16_bits_are_scaled_rather_than_clipped(tmp_path, photo):
    deep = photo.astype("u2") * 257
    cv2.imwrite(str(tmp_path / "colour.png"), deep[..., ::-1])
    cv2.imwrite(str(tmp_path / "grey.png"), deep[..., 0])
    tifffile.imwrite(tmp_path / "colour.tif", deep, photometric="rgb")
    tifffile.imwrite(tmp_path / "grey.tif", deep[..., 0], byteorder=">")
    for suffix in ("png", "tif"):
        assert np.array_equal(read_image(tmp_path / f"colour.{suffix}"), photo)
        assert np.array_equal(read_image(tmp_path / f"grey.{suffix}"), photo[..., [0, 0, 0]])


def test_a_colour_profile_is_applied(tmp_path, photo, save):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # The same profile with its red and blue primaries exchanged, and another name.
    swapped = srgb.replace(b"rXYZ", b"TEMP").replace(b"bXYZ", b"rXYZ").replace(b"TEMP", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    path = save(tmp_path / "a.png", photo[..., ::-1].copy(), icc_profile=swapped)
    assert difference(read_image(path), photo) < 0.5
    assert np.array_equal(read_image(save(path, photo, icc_profile=b"broken")), photo)


def test_bad_files_are_named_with_their_cause(tmp_path, photo, save):
    whole = save(tmp_path / "whole.jpg", photo).read_bytes()
    for name, content, cause in [
        ("missing.jpg", None, "does not exist"),
        ("empty.jpg", b"", "is empty"),
        ("text.jpg", b"hello", "is not a readable image"),
        ("cut.jpg", whole[: len(whole) // 2], "is damaged"),
        ("script.eps", b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "is not a readable"),
    ]:
        if content is not None:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(ThervisError, match=f"{name} {cause}"):
            read_image(tmp_path / name)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [11_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, save, side):
    content = bytearray(save(tmp_path / "a.png", np.zeros((1, 1), "u1")).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(ThervisError, match="limit of 120 megapixels"):
        read_image(tmp_path / "a.png")


def test_an_array_of_unknown_range_is_refused(photo):
    with pytest.raises(ThervisError, match="uint8"):
        as_photo(photo / 255)
