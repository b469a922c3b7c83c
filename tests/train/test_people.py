import numpy as np
import pytest

from inpaintrt import InputError
from inpaintrt_train.data.people import find_people, split_people
from inpaintrt_train.data.tables import read_landmarks

POINTS = np.arange(136, dtype=np.float32).reshape(68, 2) + 0.5
HEADER = ["file", *(f"{axis}{point}" for point in range(68) for axis in "xy")]
CELLS = list(map(str, POINTS.ravel()))


@pytest.mark.parametrize(
    "text",
    [
        ",".join(["a/1.jpg", *CELLS]),
        "\ufeff" + ",".join(HEADER) + "\r\n" + ",".join(['"a\\1.jpg"', *CELLS]) + "\r\n,,,\r\n",
        ";".join(HEADER) + "\n" + ";".join(["a/1.jpg", *CELLS]).replace(".5", ",5"),
        "\t".join(["1.jpg", *CELLS]),
        "Landmarks\n" + ",".join(HEADER) + "\n" + ",".join(["1.jpg", *CELLS]),
        ",".join(["note", *HEADER[::-1]]) + "\n" + ",".join(["", *CELLS[::-1], "a/1.jpg"]),
    ],
)
def test_landmark_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "points.csv").write_text(text, encoding="utf-8", newline="")
    assert np.array_equal(read_landmarks(tmp_path / "points.csv", [tmp_path / "a/1.jpg"])[tmp_path / "a/1.jpg"], POINTS)


@pytest.mark.parametrize(
    ("row", "cause"),
    [(["1.jpg", *CELLS[:-1]], "line 1: expected"), (["2.jpg", *CELLS], "no row"), (["1.jpg", *CELLS], "may mean")],
)
def test_bad_landmark_tables(tmp_path, row, cause):
    (tmp_path / "points.csv").write_text(",".join(row))
    with pytest.raises(InputError, match=cause):
        read_landmarks(tmp_path / "points.csv", [tmp_path / "a/1.jpg", tmp_path / "b/1.jpg"])


def test_celeba_lists_are_split_by_person(tmp_path):
    for number in range(200):
        (tmp_path / f"{number:06}.png").touch()
    (tmp_path / "identity.txt").write_text("".join(f"{number:06}.jpg {number % 50}\r\n" for number in range(200)))
    trained, held_out = split_people(find_people([tmp_path], tmp_path / "identity.txt"), 0.3)
    assert held_out and not trained.keys() & held_out.keys()
    assert [len(paths) for paths in (trained | held_out).values()] == [4] * 50


@pytest.fixture
def group_photos(tmp_path):
    def write_and_read(text, names=("a.png", "b b.png", "c.png")):
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        (tmp_path / "list.csv").write_text(text, encoding="utf-8")
        people = find_people([tmp_path], tmp_path / "list.csv")
        return {name: [path.relative_to(tmp_path).as_posix() for path in paths] for name, paths in people.items()}

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "a.png,Ann Lee\nb b.png,Bob Lee\nc.png,Ann Lee\n",
        "a.png,Ann Lee\0\0\nb b.png,Bob Lee\nc.png,Ann Lee\n",
        "a.jpg Ann Lee\nb b.jpg  Bob Lee\nc.jpg Ann Lee",
        "a\tAnn Lee\nb b\tBob Lee\nc\tAnn Lee\n",
        '\ufeffAnn Lee;a.png\n"Bob Lee"; "b b.png";\n;\nAnn Lee;c.png\n',
        "file,person,split\na.png,Ann Lee,train\nb b.png,Bob Lee,train\nc.png,Ann Lee,\n",
        "Sitters\n\nid,Name,File Name\n1,Ann Lee,a.png\n2,Bob Lee,b b.png\n3,Ann Lee,c.png\n",
        "image,identity\nold\\a.png,Ann Lee\nold\\b b.png,Bob Lee\nold\\c.png,Ann Lee\n",
    ],
)
def test_identity_lists_keep_whole_names(group_photos, text):
    assert group_photos(text) == {"Ann Lee": ["a.png", "c.png"], "Bob Lee": ["b b.png"]}


def test_identity_list_tells_directories_apart(group_photos):
    assert group_photos("x/1.png,Ann\ny/1.png,Bob", ["x/1.png", "y/1.png"]) == {"Ann": ["x/1.png"], "Bob": ["y/1.png"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.png,Ann,train\n", "line 1.*header"),
        ("file,split\na.png,train\n", "line 1.*name it person"),
        ("file,person,split\na.png,,train\n", "line 2: expected"),
        ("a.png,Ann\na.png,Bob\n", "line 2.*another person"),
        ("a.png,Ann\n", "no row for .*b b.png"),
    ],
)
def test_ambiguous_identity_list_is_rejected(group_photos, text, cause):
    with pytest.raises(InputError, match=cause):
        group_photos(text)


def test_directories_of_one_name_hold_different_people(tmp_path):
    directories = [tmp_path / source / "train" for source in "ab"]
    for directory in directories:
        directory.mkdir(parents=True)
        (directory / "1.png").touch()
    assert len(find_people(directories)) == 2
