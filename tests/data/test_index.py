import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from thervis import ThervisError, blur
from thervis.data.index import Item, index
from thervis.data.splits import ROLES, class_names, load_split, split
from thervis.data.transforms import resize


def groups(dataset):
    return {item.name: item.group for item in dataset.items}


def test_copies_share_a_group_and_other_photos_do_not(tmp_path, make_dataset, photo, save):
    root = make_dataset(tmp_path)
    copies = {
        "red/a.png": photo,
        "red/small.jpg": resize(photo, 90, 90),
        "red/blurred.png": blur(photo),
        "blue/turned.png": np.rot90(photo),
    }
    for name, pixels in copies.items():
        save(root / name, pixels)
    found = groups(index([root]))
    assert len({found[name] for name in copies}) == 1
    assert len(set(found.values())) == 25


def test_bad_files_are_all_named_and_stray_ones_ignored(tmp_path, make_dataset):
    root = make_dataset(tmp_path, count=3)
    for name in (".DS_Store", "red/._v0.png", "red/Thumbs.db", "red/notes.txt", "red/a.jpg"):
        (root / name).write_text("not an image")
    (root / "blue/b.png").touch()
    shutil.copy(root / "red/v0.png", root / "red/no extension")
    (root / "red/loop").symlink_to(root)
    dataset = index([root])
    assert len(dataset.items) == 10
    with pytest.raises(ThervisError, match=r"(?s)b\.png is empty.*a\.jpg is not"):
        dataset.require_sound()


@pytest.mark.parametrize(
    "text",
    [
        "path,group\nred/v0.png,1\nred/v1.png,1\n",
        "\ufeffPath;Group\r\nred\\v0.png;1\r\n;\r\n red/v1.png ;1\r\nred/v2.png;\nred/v3.png;",
        'My plants,,\n\nnote,group,path\n"a, b",식물,red/v0.png\n,식물,./red/v1.png',
        "path\tgroup\nred/v0.png\tNA\nred/v1.png\tNA\n",
    ],
)
def test_groups_csv_as_spreadsheets_save_it(tmp_path, make_dataset, text):
    root = make_dataset(tmp_path, count=4)
    (root / "groups.csv").write_text(text, encoding="utf-8", newline="")
    found = groups(index([root]))
    assert found["red/v0.png"] == found["red/v1.png"]
    assert len(set(found.values())) == 11


@pytest.mark.parametrize(
    ("text", "cause"),
    [("path,group\nred/typo.png,1", "line 2.*typo"), ("red/v0.png,1", "no header")],
)
def test_a_groups_csv_that_would_leak_is_refused(tmp_path, make_dataset, text, cause):
    (make_dataset(tmp_path, count=3) / "groups.csv").write_text(text)
    with pytest.raises(ThervisError, match=cause):
        index([tmp_path])


def test_pairs_match_by_stem_and_orphans_are_named(tmp_path, make_dataset):
    root = make_dataset(tmp_path, count=12, pairs=True)
    (root / "thermal/red/t1.tiff").unlink()
    (root / "visible/blue/v10.png").unlink()
    (root / "groups.csv").write_text("path,group\nred/v2.png,a\nred/t3.tiff,a\n")
    dataset = index([root], "pairs")
    assert len(dataset.items) == 34
    assert all(item.photo.stem[1:] == item.frame.stem[1:] for item in dataset.items)
    assert all(item.frame.parent.name == item.label for item in dataset.items)
    assert sorted(Path(problem.split()[0]).name for problem in dataset.problems) == [
        "t10.tiff",
        "v1.png",
    ]
    assert groups(dataset)["red/v2.png"] == groups(dataset)["red/v3.png"]
    frames = groups(index([root], "thermal"))
    assert frames["red/t2.tiff"] == frames["red/t3.tiff"]


def test_numbers_that_differ_never_pair_until_pairs_csv_says_so(tmp_path, texture, save):
    for number in (1, 2):
        save(tmp_path / f"visible/a/IMG_10{number}.png", texture(number))
        save(tmp_path / f"thermal/a/IMG_20{number}.png", texture(number)[..., 0])
    assert len(index([tmp_path], "pairs").problems) == 4
    rows = "visible,thermal\na/IMG_101.png,a/IMG_202.png\nvisible/a/IMG_102.png,a/IMG_201.png"
    (tmp_path / "pairs.csv").write_text(rows)
    items = index([tmp_path], "pairs").require_sound().items
    assert [item.frame.stem for item in items] == ["IMG_202", "IMG_201"]


def test_a_flir_file_is_a_pair_by_itself(real_data):
    items = index([real_data / "seedlings/thermal"], "pairs").require_sound().items
    assert len(items) == 32
    assert all(item.photo == item.frame for item in items)


def fake_items(group_sizes):
    return [
        Item(Path("data"), f"{label}/{group}-{n}", label, None, Path(f"{label}{group}-{n}"), None,
             digest=f"{label}{group}-{n}", group=f"{label}{group}")
        for label, sizes in group_sizes.items()
        for group, size in enumerate(sizes)
        for n in range(size)
    ]  # fmt: skip


@given(
    st.dictionaries(st.sampled_from("abcd"), st.lists(st.integers(1, 9), min_size=3), min_size=1),
    st.integers(2, 5),
    st.integers(0, 99),
)
def test_folds_test_each_image_once_and_never_divide_a_group(group_sizes, folds, seed):
    items = fake_items(group_sizes)
    splits = [split(items, fold, folds, seed=seed) for fold in range(folds)]
    tested = [item for one in splits for item in one.test]
    assert Counter(tested + splits[0].validation) == Counter(items)
    for one in splits:
        assert Counter(one.train + one.validation + one.test) == Counter(items)
        roles = {(item.group, role) for role in ROLES for item in getattr(one, role)}
        assert len(roles) == len({item.group for item in items})
        assert {item.label for item in one.train} == set(group_sizes)
        assert {item.label for item in one.validation} == set(group_sizes)


def test_folds_are_stratified_seeded_and_saved(tmp_path):
    items = fake_items({"a": [1] * 100, "b": [1] * 200})
    parts = split(items, folds=3)
    assert Counter(item.label for item in parts.validation) == {"a": 10, "b": 20}
    assert Counter(item.label for item in parts.test) == {"a": 30, "b": 60}
    assert set(split(items[::-1], folds=3).test) == set(parts.test)
    assert set(split(items[:100], folds=3).test) < set(parts.test)
    assert split(items, folds=3, seed=1).test != parts.test
    parts.save(tmp_path / "split.csv")
    assert load_split(tmp_path / "split.csv", items) == parts


def test_a_class_too_small_to_split_is_named():
    with pytest.raises(ThervisError, match="'b' is too small"):
        class_names(fake_items({"a": [1, 1, 1], "b": [9, 9]}))


@pytest.mark.parametrize(
    ("first", "second"), [("Train", "test"), ("db1/class_orig", "db2/class_orig")]
)
def test_a_folders_own_split_is_kept(tmp_path, make_dataset, first, second):
    make_dataset(tmp_path / first)
    make_dataset(tmp_path / second, count=2, seed=1)
    if first.startswith("db"):
        make_dataset(tmp_path / "db1/class_blur", count=1, seed=2)
    items = index([tmp_path]).items
    parts = split(items)
    assert class_names(items) == ["blue", "green", "red"]
    assert [len(getattr(parts, role)) for role in ROLES] == [21, 3, 6]
    assert all(item.path.is_relative_to(tmp_path / second) for item in parts.test)
    if first.startswith("db"):
        assert len(split(items, fold=1).test) == 24
