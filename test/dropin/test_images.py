"""Image files as inputs and as calibration data, against Pillow."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import refuse, succeed
from onnx_harness import COMPILE, noise, parse, save
from PIL import Image, ImageOps

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
RUN = ("nncc-run", "model.plan", "-o", "out.npz", "--input")


def photo(height=90, width=140, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BICUBIC)


def echo(form, *options):
    save(f"({form} x) => (float[] y) {{ y = Cast <to = 1> (x) }}")
    succeed(*COMPILE, *options)


def as_input(file, *options):
    succeed(*RUN, file, *options)
    return np.load("out.npz")["y"]


def fitted(image, height, width):
    return np.asarray(ImageOps.fit(image, (width, height), Image.BILINEAR), float)


def assert_pixels(actual, expected):
    """Pillow rounds to bytes after each axis."""
    assert actual.shape == expected.shape
    assert abs(actual - expected).max() <= 1.5


@pytest.mark.parametrize("size", [(32, 32), (200, 160), (20, 90)])
def test_the_usual_scaling(size):
    echo(f"float[1, 3, {size[0]}, {size[1]}]")
    photo().save("a.png")
    assert "0.485,0.456,0.406" in succeed(*RUN, "a.png").stderr
    pixels = (as_input("a.png")[0].transpose(1, 2, 0) * DEVIATION + MEAN) * 255
    assert_pixels(pixels, fitted(photo(), *size))


@pytest.mark.parametrize(
    ("options", "undo"),
    [
        (["--image-scaling=unit"], lambda y: y * 255),
        (["--image-scaling=symmetric"], lambda y: (y + 1) * 127.5),
        (["--image-scaling=bytes", "--image-bgr"], lambda y: y[..., ::-1]),
        (["--image-bgr"], lambda y: (y[..., ::-1] * DEVIATION + MEAN) * 255),
        (["--image-mean=0.1,0.2,0.3", "--image-std=2"], lambda y: (2 * y + [0.1, 0.2, 0.3]) * 255),
    ],
)
def test_other_scalings_with_the_channels_last(options, undo):
    echo("float[1, 30, 40, 3]")
    photo().save("a.png")
    assert_pixels(undo(as_input("a.png", *options)[0]), fitted(photo(), 30, 40))


def test_bytes_and_grey():
    photo().save("a.png")
    echo("uint8[30, 40, 3]")
    stretched = np.asarray(photo().resize((40, 30), Image.BILINEAR), float)
    assert_pixels(as_input("a.png", "--image-stretch"), stretched)
    echo("float[1, 1, 28, 28]")
    assert_pixels(as_input("x=a.png")[0, 0] * 255, fitted(photo().convert("L"), 28, 28))


def test_sizes_that_vary():
    echo("uint8[n, h, w, 3]", "--shape=x=1..4x8..100x8..200x3")
    photo().save("a.png")
    photo(400, 200).save("b.png")
    assert np.array_equal(as_input("a.png")[0], photo())
    assert as_input("b.png").shape == (1, 100, 50, 3)
    assert as_input(".", "--image-size=32x64").shape == (2, 32, 64, 3)
    echo("uint8[n, h, w, 3]", "--shape=x=1x32..640x32..640x3")
    assert as_input("a.png").shape == (1, 96, 128, 3)


@pytest.mark.parametrize(
    ("name", "mode", "how"),
    [
        ("a.jpg", "RGB", {}),
        ("A.JPEG", "RGB", {"progressive": True}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("a.png", "P", {}),
        ("a.png", "1", {}),
        ("a.png", "RGBA", {}),
        ("a.jpg", "RGB", {"format": "png"}),
        ("no suffix", "RGB", {"format": "jpeg"}),
        *(("a.jpg", "RGB", {"orientation": turn}) for turn in range(1, 9)),
    ],
)
def test_files_as_people_save_them(name, mode, how):
    echo("uint8[h, w, 3]", "--shape=x=1..200x1..200x3")
    exif = Image.Exif()
    exif[0x0112] = how.get("orientation", 1)
    photo().convert(mode).save(name, exif=exif, **how)
    shown = ImageOps.exif_transpose(Image.open(name)).convert("RGB")
    assert_pixels(as_input(name), np.asarray(shown, float))


def test_sixteen_bits_and_transparency():
    echo("uint8[1, 2, 3]", "--shape=x=2x2x3")
    Image.fromarray(np.uint16([[0, 257 * 90], [257 * 200, 65535]])).save("deep.png")
    assert as_input("deep.png")[..., 0].tolist() == [[0, 90], [200, 255]]
    Image.new("RGBA", (2, 2), (0, 100, 255, 51)).save("faint.png")
    assert as_input("faint.png")[0, 0].tolist() == [204, 224, 255]


def test_bad_images():
    echo("float[1, 3, 8, 8]")
    for name in ("a.jpg", "a.png"):
        photo().save(name)
        Path(name).write_bytes(Path(name).read_bytes()[:1500])
        refuse(*RUN, name, saying=[name, "damaged"])
    photo().save("a.webp")
    refuse(*RUN, "a.webp", saying=["a.webp", "neither a JPEG nor a PNG"])
    Path("empty").mkdir()
    refuse(*RUN, "empty", saying=["no JPEG or PNG files"])
    refuse(*RUN, "a.png", "--image-std=0", status=2)
    refuse(*RUN, "a.png", "--image-mean=1,2", status=2)
    echo("float[1, 64]")
    refuse(*RUN, "a.png", saying=["cannot be the input 'x'"])


@pytest.mark.parametrize("shape", ["2x3x24x24", "1..8x3x8..24x8..24"])
def test_a_folder_calibrates_as_its_arrays_do(shape):
    text = "(float[n, 3, h, w] x) => (float[] y) { y = Conv(x, w) }"
    onnx.save(parse(text, w=noise(8, 3, 3, 3)), "model.onnx")
    names = ["photos/b.png", "photos/cats/a.PNG", "photos/dogs/a.png"]
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(exist_ok=True)
        photo(24, 24, seed).save(name)
    for name in ("photos/labels.txt", "photos/._b.png", "photos/.DS_Store"):
        Path(name).write_text("no image")
    pixels = np.stack([Image.open(name) for name in names]).transpose(0, 3, 1, 2)
    np.savez("data.npz", x=pixels.astype("f") / np.float32(255))
    plans = set()
    for data in ("photos", "data.npz"):
        int8 = ("--int8", "--force-int8", "--image-scaling=unit", f"--calibrate={data}")
        assert "on 3 samples" in succeed(*COMPILE, f"--shape=x={shape}", *int8).stdout
        plans.add(Path("model.plan").read_bytes())
    assert len(plans) == 1
