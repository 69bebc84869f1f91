import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from thervis import ThervisError, read_thermal
from thervis.images.flir import is_pair, read_pair_photo
from thervis.images.levels import repair

COUNTS = np.linspace(6743, 7077, 12 * 16).reshape(12, 16).astype("u2")
CELSIUS = (np.linspace(-3, 31, 12 * 16).reshape(12, 16)).round(2).astype("f4")


def table(frame=CELSIUS, delimiter=",", decimal=".", end="\n"):
    rows = (delimiter.join(f"{value:.2f}".replace(".", decimal) for value in row) for row in frame)
    return end.join(rows) + end


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
@pytest.mark.parametrize("channels", [1, 3])
def test_counts_keep_all_their_bits(tmp_path, name, channels):
    cv2.imwrite(str(tmp_path / name), np.dstack([COUNTS] * channels))
    frame = read_thermal(tmp_path / name)
    assert frame.dtype == np.float32
    assert np.array_equal(frame, COUNTS)


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_grey_is_read_in_any_mode(tmp_path, name, mode):
    grey = np.arange(192, dtype="u1").reshape(12, 16)
    Image.fromarray(grey).convert(mode).save(tmp_path / name)
    assert np.array_equal(read_thermal(tmp_path / name), grey)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_tiffs_keep_their_units_and_gaps(tmp_path, dtype):
    stored, expected = CELSIUS.astype(dtype), CELSIUS.copy()
    stored[0, :3], expected[0, :3] = (np.nan, np.inf, -9999), np.nan
    nodata = (42113, "s", 0, "-9999")
    tifffile.imwrite(tmp_path / "a.tif", stored, compression="lzw", extratags=[nodata])
    np.testing.assert_array_equal(read_thermal(tmp_path / "a.tif"), expected)


def numbered(text):
    header = "," + ",".join(map(str, range(16)))
    return "\n".join([header, *(f"{n},{line}" for n, line in enumerate(text.splitlines()))])


@pytest.mark.parametrize(
    "text",
    [
        table(),
        "\ufeff" + table(end="\r\n"),
        table(delimiter=";", decimal=","),
        table(delimiter=";", decimal=",", end=";\n"),
        table(delimiter="\t"),
        table(delimiter="\t", decimal=","),
        table(delimiter="  "),
        table(delimiter=", "),
        '"' + table(delimiter='","', decimal=",", end='"\n"')[:-1],
        "File: leaf; 1.jpg\nEmissivity:,0.95\nSize,16,12\n\nTemperature [°C]\n" + table(),
        "Emissivity;0,95" + ";" * 14 + "\n" + ";" * 15 + "\n" + table(delimiter=";", decimal=","),
        "File:,a.jpg\n\nFrame 1," + table(end="\n,")[:-1],
        numbered(table()),
    ],
    ids=range(13),
)
def test_tables_as_programs_write_them(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8", newline="")
    np.testing.assert_array_equal(read_thermal(tmp_path / "a.csv"), CELSIUS)


@pytest.mark.parametrize("gap", ["", "NaN"])
def test_masked_cells_keep_their_places(tmp_path, gap):
    frame = CELSIUS.copy()
    frame[0, 2:] = frame[5] = frame[:, 0] = frame[7, 4] = frame[-1] = frame[:, -1] = np.nan
    (tmp_path / "a.csv").write_text(table(frame).replace("nan", gap))
    read = read_thermal(tmp_path / "a.csv")
    # Empty cells all along an edge are only a margin, but a gap inside must not close up.
    np.testing.assert_array_equal(read, frame if gap else frame[:-1, 1:-1])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table(CELSIUS + 4, decimal=",").encode(), "both decimals and columns"),
        (table().encode()[:-30], "line 12"),
        ((table() + "Frame 2\n" + table()).encode(), "line 13"),
        (table().replace("31.00", "hot").encode(), "'hot' is not a number"),
        (table().encode("utf-16"), "UTF-16"),
        (b"just words", "nor a table"),
    ],
    ids=range(6),
)
def test_doubtful_tables_are_refused(tmp_path, content, cause):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ThervisError, match=cause):
        read_thermal(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "palette.tif", "palette.png"])
def test_false_colour_is_refused(tmp_path, name):
    image = Image.fromarray(cv2.applyColorMap(np.arange(256, dtype="u1").reshape(16, 16), 2))
    image.convert("P" if "palette" in name else "RGB").save(tmp_path / name)
    with pytest.raises(ThervisError, match=r"false-colour.*Export"):
        read_thermal(tmp_path / name)


@pytest.mark.parametrize(
    ("maker", "segment", "payload"),
    [("DJI", 0xE3, bytes(20_000)), ("", 0xE3, bytes(20_000)), ("FLIR", 0xE1, b"FLIR\0\1\0\0junk")],
    ids=["DJI", "unknown", "FLIR"],
)
def test_an_undecodable_radiometric_file_is_never_read_as_grey(tmp_path, maker, segment, payload):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = maker
    extra = bytes([0xFF, segment]) + (len(payload) + 2).to_bytes(2) + payload
    Image.new("L", (16, 16), 90).save(tmp_path / "a.jpg", exif=exif, extra=extra)
    with pytest.raises(ThervisError, match=f"{maker}.*TIFF or CSV"):
        read_thermal(tmp_path / "a.jpg")


def test_repair_sets_aside_dead_pixels_but_not_a_warm_object():
    frame = np.tile(np.linspace(6743, 7077, 80, dtype="f4"), (60, 1))
    frame[20:25, 20:25] += 9000 * np.outer(*[np.hanning(7)[1:-1]] * 2)
    broken = frame.copy()
    broken[5, 5], broken[40:44, 60:64], broken[:, 70], broken[9, 9] = 65535, 0, 0, np.nan
    repaired, set_aside = repair(broken)
    assert np.array_equal(set_aside, broken != frame)
    assert np.abs(repaired - frame).max() < 10


def test_one_real_frame_agrees_across_four_formats(real_data):
    folder = real_data / "thermal-formats" / "sunflower"
    reference = read_thermal(folder / "flirtools-celsius.csv")
    assert reference.shape == (120, 160)
    for name in ("test_image.jpg", "celsius-tabs.txt", "celsius-float32.tif"):
        assert np.abs(read_thermal(folder / name) - reference).mean() < 0.1


def test_real_files(real_data):
    folder = real_data / "thermal-formats"
    assert read_thermal(folder / "raw16/png-named-tiff.tiff").max() == 5655
    assert read_thermal(folder / "float/a320-foliage-float64.tif")[0, 0] == pytest.approx(23.43693)
    assert read_pair_photo(folder / "flir-rjpeg/t630sc-plant.jpg").shape == (1944, 2592, 3)
    assert not is_pair(folder / "flir-rjpeg/e60.jpg")
    with pytest.raises(ThervisError, match="false-colour"):
        read_thermal(folder / "rendered/greenhouse-jet-rgba.png")
    # A FLIR camera's plain photo has FLIR segments too.
    plain = real_data / "seedlings/visible/control/11_day_1.jpg"
    assert read_pair_photo(plain).shape == (640, 480, 3)
    with pytest.raises(ThervisError, match="holds no temperatures"):
        read_thermal(plain)
