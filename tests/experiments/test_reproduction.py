import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import thervis
from thervis import ThervisError, models
from thervis.experiments.reproduction import claims, costs, deblurring, super_resolution, tables
from thervis.experiments.reproduction.corpus import Corpus
from thervis.experiments.reproduction.measuring import file_of
from thervis.experiments.reproduction.plan import Images, runs_behind
from thervis.experiments.reproduction.scales import SCALES, Designer
from thervis.files import write_csv
from thervis.training.recipes import NETWORKS

MODULES = {"deblurring": deblurring, "super-resolution": super_resolution}


def described(paper, scale):
    module = MODULES[paper]
    return module.describe(Designer(SCALES[paper, scale], module.FOLDS, {}), ("open",))


@pytest.mark.parametrize(("paper", "scale"), SCALES)
def test_every_published_row_is_run_and_every_run_has_valid_settings(paper, scale):
    by_number = {table.number: table for table in described(paper, scale).tables}
    for (number, method), _ in tables.published(paper).groupby(["table", "method"]):
        assert method.startswith("Method-") or method in [r.label for r in by_number[number].rows]
    for table in by_number.values():
        for measure in table.measures:
            runs = runs_behind(measure)
            assert len({(run.images.fold, run.images.split_by) for run in runs}) <= 1
            for run in runs:
                is_papers = scale == "paper" and NETWORKS[run.network].paper
                assert costs.settings_of(run).recipe == "paper" or not is_papers


@pytest.mark.parametrize("paper", MODULES)
def test_rivals_get_the_same_budget_and_test_images(paper):
    spec = described(paper, "cpu")
    for claim in spec.claims:
        (table,) = (table for table in spec.tables if table.number == claim.table)
        rows = [r for r in table.rows if not claim.worse or r.label in (claim.better, *claim.worse)]
        firsts = [row.measures[0] for row in rows]
        assert len({(len(row.measures), row.measures[0].subset) for row in rows}) == 1
        trained = [one.run for one in firsts if "minutes" in NETWORKS[one.run.network].tuned]
        examples = [one.steps * one.batch for one in map(costs.settings_of, trained)]
        assert max(examples) - min(examples) < 16  # one batch


def test_the_arithmetic_is_the_papers():
    assert costs.gflop(models.pi_nmd_generator()) == pytest.approx(49.1, abs=0.2)
    assert costs.gflop(models.pi_clas()) == pytest.approx(40.8, abs=0.2)


def test_crops_of_a_photo_meet_only_in_the_split_by_crop(dataset):
    corpus = Corpus(dataset, (), False, SCALES["deblurring", "cpu"], 2)
    for by, leaks in (("image", True), ("group", False)):
        parts = corpus.split(Images(0, by, cropped=True))
        assert len(parts.train + parts.validation + parts.test) == 24 * 8
        assert bool({i.group for i in parts.train} & {i.group for i in parts.test}) == leaks


@pytest.mark.parametrize(
    ("blurred", "restored", "verdict"),
    [
        (60, 90, "held"),
        (90, 60, "did not hold"),
        (60, 61, "untested: the gap is within the noise"),
        (20, 90, "untested: a model is not above its floor"),
    ],
)
def test_a_claim_needs_the_floor_and_a_clear_gap(tmp_path, blurred, restored, verdict):
    spec = described("deblurring", "cpu")
    rows = {row.label: row for table in spec.tables for row in table.rows}
    for tested, hits in (("blurred", blurred), ("restored", restored)):
        for measure in rows[f"Trained on blurred, tested on {tested}"].measures:
            lines = [
                (at, at % 2, (at + (at >= hits)) % 2, 1 + (at >= hits), 2) for at in range(100)
            ]
            write_csv(
                file_of(measure, tmp_path), ("group", "class", "label", "rank", "classes"), lines
            )
    first, *others = claims.judge(spec, tmp_path, is_smoke=False)
    assert (first.verdict, first.gap) == (verdict, pytest.approx(restored - blurred))
    assert {one.verdict for one in others} == {"untested: not run yet"}


def test_a_group_counts_as_one_draw():
    gaps = np.repeat([0.0, 2.0], 50)
    ours = pd.DataFrame({"psnr": gaps, "group": np.arange(100)})
    theirs = ours.assign(psnr=0)
    assert claims.compare([ours], [theirs], "psnr", 0) == pytest.approx((1, 2 / 100**0.5))
    assert claims.compare([ours.assign(group=gaps)], [theirs], "psnr", 0)[1] == pytest.approx(
        2**0.5
    )


def test_the_time_table_adds_up_and_trains_nothing(dataset, tmp_path):
    table = thervis.reproduce("deblurring", dataset, tmp_path, "smoke", [24]).table(24)
    assert table["method"].tolist() == ["PI-NMD", "PI-Clas", "Total"]
    figures = table[["milliseconds", "gflop", "million_parameters"]].to_numpy()
    assert (figures > 0).all()
    assert figures[2] == pytest.approx(figures[0] + figures[1])
    assert not (tmp_path / "work" / "runs").exists()


def test_deblurring_tables_are_written_shared_and_kept(make_dataset, tmp_path, cli):
    data = make_dataset(tmp_path / "plants", classes=("=1+1", "NA", "a&b"))
    command = "reproduce", "deblurring", "--data", data, "--out", "out", "--scale", "smoke"
    assert "3 runs take" in cli(*command, "--table", 26, "--dry-run").out
    assert not (tmp_path / "out").exists()
    assert cli(*command, "--table", 7, 13, 14).status == 0
    assert len([*tmp_path.glob("out/work/runs/pi-nmd-*")]) == 4

    results = thervis.results("out")
    assert list(results.titles) == [7, 13, 14, 15]
    assert results.table(7)["part"].tolist()[1:] == ["=1+1", "NA", "a&b"]
    line = results.table(14).set_index("method").loc["30/0.005"]
    assert (line["top1_published"], line["dataset"], line["scale"]) == (90.09, "plants", "smoke")
    cases = results.predictions(14).query("method == '30/0.005'")
    assert line["f1"] == pytest.approx(
        100 * f1_score(cases["class"], cases["label"], average="macro"), abs=1e-3
    )
    page = (tmp_path / "out" / "report.html").read_text()
    assert "a&amp;b" in page
    assert str(tmp_path) not in page

    before = results.table(13)
    shutil.rmtree("out/work")
    assert cli(*command, "--table", 13).status == 0
    assert not (tmp_path / "out" / "work").exists()
    pd.testing.assert_frame_equal(thervis.results("out").table(13), before)

    make_dataset(data, count=9, classes=["NA"], seed=1)
    assert "other images" in cli(*command).err


def test_super_resolution_simulates_a_missing_stream_and_says_so(dataset, tmp_path):
    results = thervis.reproduce("super-resolution", dataset, tmp_path / "out", "smoke", [18])
    table = results.table(18).set_index("method")
    assert table["dataset"].str.contains("simulated thermal").all()
    assert table.loc["Bicubic, visible", "psnr"] == table.loc["PlantSR, visible", "floor_psnr"]
    assert table.loc["PlantSR + PlantMC", "f1_published"] == 90.16
    trained = {path.stem for path in tmp_path.glob("out/work/training/**/*.png")}
    tested = {path.stem for path in tmp_path.glob("out/work/testing/**/*.png")}
    assert trained and tested and not trained & tested


def test_several_hosts_are_refused(dataset, tmp_path, monkeypatch):
    config = {"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": 1}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(ThervisError, match="one host"):
        thervis.reproduce("deblurring", dataset, tmp_path / "out", "smoke")


def test_given_weights_replace_a_run(dataset, legacy, tmp_path):
    weights = {"pi-nmd": legacy("pi-nmd.tf2.4")}
    results = thervis.reproduce("deblurring", dataset, tmp_path / "out", "smoke", [26], (), weights)
    assert "given weights pi-nmd.tf2.4.h5" in results.table(26)["notes"][0]
    assert len([*tmp_path.glob("out/work/runs/*")]) == 1  # the paper recipe's


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": [21]}, "need --open-data"),
        ({"weights": {"pi-clas": "pi-nmd"}}, "cannot stand in"),
        ({"out": "."}, "is in use"),
    ],
)
def test_a_wrong_request_is_refused(dataset, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(ThervisError, match=message):
        thervis.reproduce("deblurring", dataset, scale="smoke", **{"out": "out"} | options)
