"""Folders and columns of images, their pixels and their keys."""

import io
import os
import re
import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from nucal import InputError
from nucal.labels.keys import Keys
from nucal.tables import images
from nucal.tables.images import BadImageError, ImageColumn
from nucal.tables.reading import read_table
from nucal.tables.table import thumbnail, with_images

HUB = Path(__file__).parents[1] / "cases/hub_nopath.parquet"
GREY = np.random.default_rng(0).integers(0, 256, (6, 8), dtype=np.uint8)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUCAL_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path):
    for shade, name in enumerate(["b/10.PNG", "b/2.webp", "a.jpg", "b/c/é 1.tiff", ".thumbnails/a.png"]):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (40, 20), (50 * shade, 0, 0)).save(path)
    return tmp_path / "photos"


def pixels(path):
    return np.asarray(ImageColumn("file", path.parent).open(path.name, 100, {}))


def test_a_folder_has_a_row_for_each_image_and_names_what_it_passes_over(folder):
    (folder / "notes.txt").write_text("not an image")
    (folder / "._a.jpg").write_text("left by macOS")
    (folder / "b/loop").symlink_to(folder)
    table = read_table(folder)
    assert table.column("file") == ["a.jpg", "b/2.webp", "b/10.PNG", "b/c/é 1.tiff"]
    assert "passed over 1 file of other kinds: '.txt'" in table.notes[0]


def test_a_folder_with_parquet_files_is_their_table(folder):
    pd.DataFrame({"x": [1, 2]}).to_parquet(folder / "part.parquet")
    assert read_table(folder).columns == ("x",)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("grey.png", GREY),
        ("16-bit.png", GREY.astype(np.uint16) * 257),
        ("12-bit.tif", (GREY * (4095 / 255)).round().astype(np.uint16)),
        ("big-endian.tif", (GREY.astype(np.uint16) * 257).astype(">u2")),
        ("float.tif", GREY.astype(np.float32) / 255),
        ("alpha.png", np.dstack([0 * GREY, 0 * GREY, 0 * GREY, 255 - GREY])),
        ("grey-alpha.png", np.dstack([0 * GREY, 255 - GREY])),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_every_depth_gives_the_same_picture(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    np.testing.assert_array_equal(pixels(tmp_path / name), np.dstack([GREY] * 3))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_a_photo_is_turned_as_its_camera_says(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    exact = {"webp": {"lossless": True}, "jpg": {"quality": 100}}.get(suffix, {})
    Image.fromarray(np.rot90(GREY)).save(tmp_path / f"a.{suffix}", exif=exif, **exact)
    np.testing.assert_allclose(pixels(tmp_path / f"a.{suffix}")[..., 0].astype(int), GREY, atol=2)
    shown = Image.open(io.BytesIO(thumbnail(read_table(tmp_path), 0, 4)))
    assert (shown.format, shown.size, dict(shown.getexif())) == ("JPEG", (4, 3), {})


def test_an_image_that_cannot_be_read_is_named_with_the_reason(folder, monkeypatch):
    Image.fromarray(np.tile(GREY, (9, 9))).save(folder / "whole.jpg")
    (folder / "cut.jpg").write_bytes((folder / "whole.jpg").read_bytes()[:-500])
    Image.fromarray(GREY).save(folder / "bitmap.png", "PCX")
    for name, why in [
        ("cut.jpg", "damaged"),
        ("bitmap.png", "not JPEG"),
        ("gone.png", "no such"),
        ("b", "no such"),
    ]:
        with pytest.raises(BadImageError, match=f"'{name}' .*{why}"):
            pixels(folder / name)
    monkeypatch.setattr(images, "MOST_PIXELS", 799)
    with pytest.raises(BadImageError, match="over 799 pixels"):
        pixels(folder / "a.jpg")


def keys_by_file(folder):
    table = read_table(folder)
    return dict(zip(table.column("file"), Keys(table).of(range(len(table))), strict=True))


def test_keys_follow_content(folder):
    before = keys_by_file(folder)
    (folder / "a.jpg").rename(folder / "b/c/renamed.jpg")
    shutil.copy(folder / "b/2.webp", folder / "copy.webp")
    times = (folder / "b/10.PNG").stat()
    Image.new("RGB", (40, 20), "blue").save(folder / "b/10.PNG")
    os.utime(folder / "b/10.PNG", ns=(times.st_atime_ns, times.st_mtime_ns))
    after = keys_by_file(folder)
    assert len(set(before.values())) == 4
    assert after["b/c/renamed.jpg"] == before["a.jpg"]
    assert after["b/10.PNG"] not in before.values()
    table = read_table(folder)
    assert [table.column("file")[row] for row, _ in Keys(table).copies([0])] == ["b/2.webp", "copy.webp"]


def test_a_key_is_a_stored_format(tmp_path):
    (tmp_path / "a.png").write_bytes(b"the same bytes")
    assert keys_by_file(tmp_path) == {"a.png": "k108cc37ec8ec55ba70dca"}


def test_paths_start_from_the_table_and_keys_by_path_are_those_of_plain_text(folder):
    paths = ["photos/a.jpg", str(folder / "a.jpg"), "photos\\a.jpg", "gone.jpg", "lost.jpg"]
    pd.DataFrame({"path": paths, "site": "x"}).to_csv(folder.parent / "pool.csv", index=False)
    plain = read_table(folder.parent / "pool.csv")
    table, rows = with_images(plain, "Path"), range(5)
    assert pd.factorize(np.array(Keys(table).of(rows)))[0].tolist() == [0, 0, 0, 1, 2]
    assert Keys(table, by_path=True).of(rows) == Keys(plain).of(rows)


def png_of_16_bit_colour(values):
    """Pillow cannot write one."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", values.shape[1], len(values), 16, {3: 2, 4: 6}[values.shape[2]], 0, 0, 0)
    lines = zlib.compress(b"".join(b"\0" + line.astype(">u2").tobytes() for line in values))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", lines) + chunk(b"IEND", b"")


@pytest.mark.parametrize("top", [4095, 65535])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_deep_colour_keeps_all_its_bits(top, has_alpha):
    colour = np.dstack([GREY, 255 - GREY, GREY // 2])
    deep = np.dstack([(colour * (top / 255)).round(), *[np.full(GREY.shape, 65535)] * has_alpha])
    Path("a.png").write_bytes(png_of_16_bit_colour(deep))
    np.testing.assert_array_equal(pixels(Path("a.png")), colour)


@pytest.mark.parametrize(("top", "dtype"), [(1.02, np.float32), (4096, np.uint16), (256, np.uint16)])
def test_a_value_just_past_white_does_not_darken_the_image(top, dtype):
    shares = GREY / GREY.max()
    Image.fromarray((shares * top).astype(dtype)).save("a.tif")
    np.testing.assert_allclose(pixels(Path("a.tif"))[..., 0], 255 * shares, atol=6)


def test_white_is_chosen_once_for_the_pool(tmp_path):
    for name, top in [("bright.tif", 4095), ("dim.tif", 1000)]:
        Image.fromarray((GREY * (top / 255)).round().astype(np.uint16)).save(name)
    table = read_table(tmp_path)
    assert [np.asarray(table.image(row, 100)).max() for row in (0, 1)] == [248, 61]
    # A model that was saved without whites goes on seeing what it was fitted to.
    assert np.asarray(table.images.open("dim.tif", 100, None)).max() == 243


def test_a_deep_image_whose_zero_is_white_is_no_negative():
    Image.fromarray((255 - GREY).astype(np.uint16) * 257).save("a.tif", tiffinfo={262: 0})
    np.testing.assert_array_equal(pixels(Path("a.tif"))[..., 0], GREY)


@pytest.mark.parametrize(("tag", "kind"), [(0x011A, 2), (0x010F, 12), (0x8769, 2), (0x0128, 2)])
def test_a_mistyped_tag_does_not_spoil_a_photo(tag, kind):
    entries = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0) + struct.pack("<HHI", tag, kind, 1 if kind > 2 else 3)
    value = struct.pack("<I", 38) if kind > 2 else b"72\0\0"
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + value + bytes(4) + struct.pack("<d", 1.5)
    Image.fromarray(np.rot90(GREY)).save("a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(pixels(Path("a.jpg"))[..., 0].astype(int), GREY, atol=2)


def test_a_jpeg_over_the_limit_is_shrunk_as_it_is_read(monkeypatch):
    for name in ("a.jpg", "a.png"):
        Image.new("L", (1600, 1200), 90).save(name)
    monkeypatch.setattr(images, "MOST_PIXELS", 10**6)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    assert pixels(Path("a.jpg")).shape == (75, 100, 3)
    assert Image.MAX_IMAGE_PIXELS == 10**5
    with pytest.raises(BadImageError, match="over 1,000,000 pixels"):
        pixels(Path("a.png"))


def test_heic_is_read_upright(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    upright, exif = np.kron(GREY, np.ones((8, 8), np.uint8)), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).convert("RGB").save("a.heic", quality=-1, exif=exif.tobytes())
    np.testing.assert_allclose(np.asarray(read_table(tmp_path).image(0, 100), int)[..., 0], upright, atol=3)


def test_without_its_extra_heic_is_passed_over_with_the_cure(folder, monkeypatch):
    monkeypatch.setattr(images, "reads_heic", lambda: False)
    (folder / "b/c/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert '".[heic]"' in read_table(folder).notes[0]
    (folder / "b/c/é 1.tiff").unlink()
    with pytest.raises(InputError, match=r"\[heic\]"):
        read_table(folder / "b/c")


@pytest.mark.parametrize("opened", [str, pd.read_parquet])
def test_images_in_a_table_have_the_hashes_and_pixels_of_their_files(opened):
    table = read_table(opened(HUB))
    assert (table.images.name, table.find("image"), len(table)) == ("image.bytes", "image.bytes", 8)
    Path("files").mkdir()
    for row, cell in enumerate(pd.read_parquet(HUB)["image"]):
        Path(f"files/{row}.png").write_bytes(cell["bytes"])
    files = read_table("files")
    assert all(table.image(row, 32) == files.image(row, 32) for row in range(8))
    assert table.images.hashes([cell["bytes"]]) == files.images.hashes(["7.png"])
    assert re.fullmatch(r"\(\d+ bytes, \w+\)", table.cells([0])[0][0])
