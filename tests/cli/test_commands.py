import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import thervis
from thervis.data.index import index
from thervis.store.weights import read_weights


def names(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def test_help_and_import_leave_tensorflow_alone():
    script = """
import sys, thervis, thervis.cli
thervis.read_image, thervis.read_thermal, thervis.stack_tiles, thervis.load
thervis.cli.main(["--help"])
assert not {"tensorflow", "keras"} & sys.modules.keys()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "deblur" in result.stdout


def test_a_closed_pipe_ends_a_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "thervis", "weights", "show", "pi-nmd"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


def test_a_messy_folder_gives_one_portable_output_for_each_image(cli, tmp_path, texture, save):
    for seed, name in enumerate(
        ["a.png", "a.jpg", "a.JPG?1.jpg", "sub/장미 [red].PNG", "b.v2.png"]
    ):
        save(tmp_path / "in" / name, texture(seed))
    (tmp_path / "in/.DS_Store").write_text("junk")
    (tmp_path / "in/broken.jpg").write_text("junk")
    result = cli("blur", "in", "gone.jpg", "--out", "out")
    assert result.status == 1
    assert "broken.jpg is not a readable image" in result.err
    assert "gone.jpg does not exist" in result.err
    assert names("out") == [
        "a-jpg.png",
        "a-png.png",
        "a.JPG_1.png",
        "b.v2.png",
        "sub/장미 [red].png",
    ]


def test_only_an_earlier_result_of_the_same_input_is_replaced(cli, tmp_path, texture, save):
    mine = [
        save(tmp_path / name, texture(n))
        for n, name in enumerate(["in/a.png", "in/b.jpg", "out/b.png"])
    ]
    before = [path.read_bytes() for path in mine]
    for _ in range(2):
        assert cli("blur", "in", "--out", "out").status == 0
    assert names("out") == ["a.png", "b-2.png", "b.png"]
    for _ in range(2):
        assert cli("blur", "in", "--out", "in").status == 0
    assert names("in") == ["a-2.png", "a.png", "b.jpg", "b.png"]
    assert [path.read_bytes() for path in mine] == before


def test_each_photo_gets_its_own_repeatable_blur(cli, tmp_path, photo, save):
    for name in ("in/a.png", "in/b.png", "in/sub/a.png"):
        save(tmp_path / name, photo)
    for out, seed in (("one", 1), ("again", 1), ("two", 2)):
        cli("blur", "in", "--out", out, "--seed", seed)
    first = thervis.read_image("one/a.png")
    assert np.array_equal(first, thervis.read_image("again/a.png"))
    for other in ("one/b.png", "one/sub/a.png", "two/a.png"):
        assert not np.array_equal(first, thervis.read_image(other))


def test_crops_and_blurred_copies_stay_with_their_photo(cli, tmp_path, texture, save):
    for number in range(2):
        save(tmp_path / f"frames/rose/{number}.png", texture(number, 512, 640))
    assert cli("data", "crop", "frames", "--out", "crops").out == "Wrote 16 crops to crops\n"
    last = thervis.read_image("crops/rose/1_crop08.png")
    assert np.array_equal(last, texture(1, 512, 640)[212:, 340:])
    with Path("crops/groups.csv").open() as file:
        assert len({(row["path"][5], row["group"]) for row in csv.DictReader(file)}) == 2
    cli("blur", "crops", "--out", "blurred", "--style", "published", "--length", "200")
    items = index(["frames", "crops", "blurred"]).require_sound().items
    assert (len(items), len({item.group for item in items})) == (34, 2)
    assert "in use" in cli("data", "crop", "frames", "--out", "crops").err


def test_cropped_pairs_are_still_pairs(cli, make_dataset, tmp_path):
    make_dataset(tmp_path / "data", count=1, pairs=True)
    assert cli("data", "crop", "data", "--out", "crops", "--size", 24).status == 0
    items = index(["crops"], "pairs").require_sound().items
    assert (len(items), len({item.group for item in items})) == (18, 3)


def test_data_check_reports_every_kind_of_fault(cli, make_dataset, tmp_path):
    root = make_dataset(tmp_path / "data", count=4, pairs=True)
    assert cli("data", "check", root).status == 0
    (root / "visible/red/v0.png").copy(root / "visible/blue/v0.png")
    (root / "thermal/green/t1.tiff").unlink()
    (root / "visible/green/v2.png").write_text("junk")
    result = cli("data", "check", root)
    assert result.status == 1
    assert re.search(r"4 +4 +red", result.out)
    assert re.search(r"Conflicting labels: 1\n.*blue/v0.png and .*red/v0.png", result.out)
    assert "v1.png is an orphan" in result.out
    assert "v2.png is not a readable image" in result.out


def test_restoring_commands_match_the_api(cli, tmp_path, photo, save):
    small = save(tmp_path / "a.png", photo[:37, :53])
    frame = save(tmp_path / "frames/b.tiff", photo[:20, :30, 0].astype("f4") / 10)
    assert cli("deblur", small, "--out", "sharp").status == 0
    assert np.array_equal(thervis.read_image("sharp/a.png"), thervis.load("compact-deblur")(small))
    assert cli("upscale", small, "--out", "large").status == 0
    assert thervis.read_image("large/a.png").shape == (111, 159, 3)
    cli("upscale", "frames", "--thermal", "--out", "large", "--precision", "exact")
    assert np.array_equal(
        thervis.read_thermal("large/b.tiff"), thervis.load("compact-sr-thermal", "exact")(frame)
    )


def test_classify_writes_a_safe_csv_and_explanations(cli, tmp_path, photo, save):
    save(tmp_path / "=1+1.png", photo)
    options = ["--weights", "pi-clas-flowers", "--top", 2, "--csv", "a.csv"]
    assert cli("classify", ".", *options, "--explain", "maps").status == 0
    with Path("a.csv").open() as file:
        header, row = csv.reader(file)
    expected = thervis.load("pi-clas-flowers")(photo)
    assert header == ["path", "label", "probability", "label_2", "probability_2"]
    assert row[:3] == ["'=1+1.png", expected.label, str(expected.probability)]
    assert names("maps") == ["=1+1.png"]
    assert cli("classify", "=1+1.png", *options, "--deblur").status == 0
    assert str(expected.probability) not in Path("a.csv").read_text()
    Path("a.csv").write_text("my notes")
    assert "not an earlier result" in cli("classify", ".", *options).err


def test_classify_finds_each_photos_frame(cli, tmp_path, texture, save):
    for number in (1, 2):
        save(tmp_path / f"set/visible/rgb_{number}.png", texture(number))
    for number in (1, 3):
        save(tmp_path / f"set/thermal/ir_{number}.tiff", np.full((9, 9), 25 + number, "f4"))
    weights = ["--weights", "plant-mc-seedlings"]
    single = cli(
        "classify", "set/visible/rgb_1.png", "--thermal", "set/thermal/ir_1.tiff", *weights
    )
    folders = cli("classify", "set/visible", "--thermal", "set/thermal", *weights)
    assert (single.status, folders.status, folders.out) == (0, 1, single.out)
    assert "rgb_2.png is an orphan" in folders.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("deblur gone.jpg --out out", "gone.jpg does not exist"),
        ("deblur a.png --out out --weights nope", "no weights called 'nope'"),
        ("deblur a.png --out out --weights a.png", "not a weight file"),
        ("deblur a.png --out out --weights pi-clas-leaves", "made to classify"),
        ("upscale a.png --out out --weights plant-sr-thermal", "made to upscale thermal"),
        ("classify a.png", "Choose a classifier with --weights"),
        ("blur a.png --out a.png", "a.png is a file"),
        ("blur a.png --out a.png/sub", "Cannot write"),
        ("train resnet --data . --out ../run", "no network 'resnet'"),
        ("evaluate pi-nmd --data nowhere", "nowhere is not a folder"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(cli, tmp_path, texture, save, command, message):
    save(tmp_path / "a.png", texture(0))
    result = cli(*command.split())
    assert (result.status, len(result.err.splitlines())) == (1, 1)
    assert message in result.err
    assert names(".") == ["a.png"]


def test_evaluate_writes_its_tables_and_knows_the_authors_fold_is_unknown(
    cli, legacy, texture, save
):
    for name in ("Alexandra", "blue_river"):
        save(Path("data", name, "a.png"), texture(len(name)))
    result = cli("evaluate", legacy("pi-clas.tf2.4"), "--data", "data", "--out", "scores")
    assert "published blur" in result.out
    assert "training fold is unknown" in result.out
    assert {"scores.csv", "classes.csv", "images.csv", "confusion-blurred.png"} < set(
        names("scores")
    )
    save(Path("data/tulip/a.png"), texture(0))
    assert "no class tulip" in cli("evaluate", legacy("pi-clas.tf2.4"), "--data", "data").err


def test_pack_stores_float16_with_scores(cli, texture, save):
    save(Path("data/a.png"), texture(0))
    cli("weights", "pack", "plant-sr-visible", "--data", "data", "--licence", "mine", "--out", "w")
    packed = read_weights("w")
    assert {tensor.dtype for tensor in packed.tensors.values()} == {np.dtype("f2")}
    assert packed.card.scores[0]["rows"] == thervis.evaluate("w", "data").records()


def test_the_demo_writes_a_self_contained_report(cli):
    result = cli("demo", "--out", "demo")
    scores = {
        name: float(value) for name, value in re.findall(r"(\S.*?) +PSNR ([\d.]+)", result.err)
    }
    assert min(scores["pi-nmd"], scores["compact-deblur"]) > scores["blurred input"] + 0.5
    assert min(scores["plant-sr-visible"], scores["compact-sr-visible"]) > scores["bicubic"] + 0.5
    page = Path("demo/report.html").read_text()
    assert page.count("<img") == page.count('<img src="data:image/png') >= 10
    assert "CC BY 2.0" in page
    Path("demo/report.html").write_text("mine")
    assert cli("demo", "--out", "demo").status == 1
