"""`nncc-inspect --html`, in Firefox."""

import os
import re
import shutil
import sys
from pathlib import Path

import onnx_harness
import pytest
from decoder_harness import save_decoder
from harness import COMPILE, Model, inspect, residual_network, succeed
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

RECOMPUTED, BANDS = [0xF0, 0xA0, 0x4B], [0x55, 0xB8, 0x9A]


@pytest.fixture(scope="module")
def browser():
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = str(Path(sys.prefix, "bin/FirefoxApp/firefox"))
    libraries = f"{sys.prefix}/bin/FirefoxApp:{sys.prefix}/lib"
    service = webdriver.FirefoxService(
        shutil.which("geckodriver"), env=os.environ | {"LD_LIBRARY_PATH": libraries}
    )
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1300, 1500)
        yield driver


def show(browser, *options, command=COMPILE):
    succeed(*command, *options)
    succeed("nncc-inspect", "model.plan", "--html", "page.html")
    browser.get(Path("page.html").resolve().as_uri())
    return inspect()


def column(browser, table):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(cell => cell.textContent)",
        f"#{table} td:first-child",
    )


def pixels_of(browser, color):
    return browser.execute_script(
        """const map = document.getElementById("map");
        const all = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
        const isColor = (at) => arguments[0].every((value, i) => all[at + i] == value);
        return all.filter((_, at) => at % 4 == 0 && isColor(at)).length""",
        color,
    )


def chain(layers, *shape):
    m = Model()
    x = m.input("data", *shape)
    for layer in range(layers):
        x = m.relu(f"relu{layer}", m.batch_norm(f"norm{layer}", m.conv(f"conv{layer}", x, 16)))
    return m.returning(x)


def test_lists_what_is_live_at_the_peak(browser):
    residual_network().save()
    (entry,) = show(browser)["entries"]
    assert column(browser, "tensors") == [tensor["name"] for tensor in entry["live_at_peak"]]
    assert f"the peak, step {entry['peak_step']} " in browser.find_element(By.ID, "moment").text
    assert {"activation", "constant weights"} <= set(column(browser, "kinds"))
    assert len(column(browser, "stages")) > 3
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert pixels_of(browser, RECOMPUTED) == 0


def test_marks_tiled_steps(browser):
    chain(3, 1, 3, 256, 64).save()
    show(browser, "--prefer", "memory")
    assert pixels_of(browser, BANDS) > 1000


def test_zooms_into_thousands_of_steps(browser):
    chain(180, 2, 3, 12, 12).save()
    plan = show(browser, "--train")
    steps = sum(
        len(entry["steps"]) for entry in plan["entries"] if entry["name"] in ("forward", "backward")
    )
    assert steps > 2000
    assert pixels_of(browser, RECOMPUTED) > 100
    assert "gradients" in column(browser, "kinds")
    canvas = browser.find_element(By.ID, "map")

    def shown():
        first, last = map(int, re.findall(r"\d+", canvas.get_attribute("aria-label")))
        return last + 1 - first

    assert shown() == steps
    ActionChains(browser).move_to_element(canvas).click_and_hold().move_by_offset(
        20, 0
    ).release().perform()
    assert 10 < shown() < steps / 20
    assert "Step " in browser.find_element(By.ID, "tip").text
    ActionChains(browser).move_by_offset(-200, 0).click().perform()
    assert browser.find_element(By.ID, "moment").text.startswith("Live at step")
    ActionChains(browser).double_click().perform()
    assert shown() == steps


def test_names_weights_state_and_what_would_lower_the_peak(browser):
    save_decoder()
    plan = show(browser, "--context=256", command=onnx_harness.COMPILE)
    assert set(column(browser, "variables")) == {each["name"] for each in plan["variables"]}
    assert column(browser, "constants")[0] == "by_token"
    assert "state" in column(browser, "kinds")
    assert {"--context 128", "--state-type f16"} <= set(column(browser, "advice"))
    for options in (["--context=128"], ["--context=256", "--state-type=f16"]):
        lowered = show(browser, *options, command=onnx_harness.COMPILE)
        assert lowered["arena_bytes"] < plan["arena_bytes"]
    assert "--state-type f16" not in column(browser, "advice")


def test_the_effect_of_a_size_is_that_of_compiling_for_it(browser):
    text = "(float[a, b] x) => (float[] y) { s = Softmax <axis = 0> (x) y = ReduceMax(s) }"
    onnx_harness.save(text)

    def live_bytes(most):
        options = (f"--dim=a=1..{most}", "--dim=b=1..500", "--threads=1", "--prefer=memory")
        return show(browser, *options, command=onnx_harness.COMPILE)["live_bound_bytes"]

    smaller = live_bytes(1000)
    saved = live_bytes(2000) - smaller
    cells = browser.find_element(By.CSS_SELECTOR, "#sizes tbody tr").text
    assert cells == f"a 1 to 2000 {saved / 1e6:.3g} MB 2 MB"
    assert "--dim 'a=1..1000'" in column(browser, "advice")
    assert not [each for each in column(browser, "advice") if "--prefer" in each]


def test_names_are_text(browser):
    name = "</script><img src=x onerror=document.title='run'><!--&amp;{{plan}}\u00e9"
    m = Model()
    m.returning(m.conv("last", m.conv(name, m.input("data", 1, 3, 8, 8), 16), 4)).save()
    show(browser)
    assert browser.title == "model.plan"
    assert not browser.find_elements(By.TAG_NAME, "img")
    assert any(name in cell for cell in column(browser, "tensors"))
