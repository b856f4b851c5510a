"""The page that `--html` writes, in a real browser."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from onnx import helper
from playwright.sync_api import sync_playwright

from support.compared_models import network, network_weights, node, pictures, quantized
from support.onnx_models import make_model

HOSTILE = '</script><img src=x onerror="document.title=1"><!-- {{main.js}} \u202e'
SHOWN = HOSTILE.replace("\u202e", r"\xe2\x80\xae")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    if path is None:
        pytest.skip("neither chromium-headless-shell nor chromium is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def report(requant_bin, browser, tmp_path):
    """`report(command, model, ...)` opens the page. Any error in it, or request from it, fails the test."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(60_000)
    file, trouble = tmp_path / "report.html", []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))

    def open_report(command, *arguments, path=os.environ["PATH"]):
        arguments = list(arguments)
        for index, model in enumerate(arguments):
            if hasattr(model, "SerializeToString"):
                arguments[index] = tmp_path / f"model{index}.onnx"
                arguments[index].write_bytes(model.SerializeToString())
        threads = [] if command == "explain" else ["--threads", "1"]
        line = [requant_bin, command, *arguments, *threads, "--html", file]
        done = subprocess.run(
            line, env={**os.environ, "PATH": path}, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0 and done.stdout, done.stderr
        page.goto(file.as_uri())
        return page, done.stderr

    yield open_report
    page.close()
    assert trouble == []


@pytest.fixture
def graphviz():
    if shutil.which("dot") is None:
        pytest.skip("Graphviz's dot is not installed")


def box(page, name):
    return page.locator(".node", has=page.locator("title", has_text=re.compile(f"^{re.escape(name)}$")))


def selected(page):
    return page.inner_text("#details h2")


def colour(page, name):
    return box(page, name).locator("rect").evaluate("rect => getComputedStyle(rect).fill")


def boxes_overlap(page):
    corners = np.array(
        page.eval_on_selector_all(
            ".node", "all => all.map(each => each.transform.baseVal[0].matrix).map(m => [m.e, m.f])"
        )
    )
    near = (np.abs(corners[:, None] - corners[None]) < [224, 42]).all(axis=-1)
    return near.sum() > len(corners)


def test_a_comparison_shows_its_culprit_and_each_node_on_a_click(report, graphviz, tmp_path):
    model, samples = network(network_weights()), pictures(3)
    np.save(tmp_path / "samples.npy", samples)
    page, _ = report(
        "compare", model, quantized(model, samples, stretch={"conv3": 16}), "--data", tmp_path / "samples.npy"
    )
    assert selected(page) == "conv3" and "Remedy: calibrate" in page.inner_text("#details")
    assert page.inner_text("#nodes tbody td") == "conv3"
    assert colour(page, "conv3") != colour(page, "conv4")
    assert page.is_hidden("#drawing-notice") and not boxes_overlap(page)
    for chart in ("error", "time", "arena"):
        assert page.locator(f"#{chart}-chart :is(.bars, .area)").first.bounding_box()["height"] > 20

    box(page, "conv1").click()
    assert selected(page) == "conv1"
    for words in ("u8[1,12,12,12]", "12 scales along axis 0", "own SNR", "conv1_out_relu_out"):
        assert words in page.inner_text("#details")

    page.keyboard.press("ArrowDown")
    assert selected(page) == "conv2"
    page.keyboard.press("/")
    page.keyboard.type("globalaverage")
    assert selected(page) == "pool" and page.locator("#nodes tbody tr:visible").count() == 1

    light = colour(page, "x")
    page.click("#theme")
    assert colour(page, "x") != light


def test_an_explanation_shows_back_ends_and_hostile_names_as_text(report):
    nodes = [
        node("Conv", ["x", "w"], "conv"),
        helper.make_node("NonZero", ["conv_out"], [HOSTILE], name=HOSTILE),
    ]
    ones = np.ones((1, 1, 4, 4), np.float32)
    page, _ = report(
        "explain",
        make_model(nodes, {"x": ones}, {"w": ones[:, :, :1, :1]}, [HOSTILE]),
        "--target",
        "openvino-cpu",
        "--min-partition-macs",
        "0",
    )
    assert page.inner_text("#colourings [aria-pressed=true]") == "Back end"
    assert colour(page, "conv") != colour(page, SHOWN)
    box(page, "conv").click()
    assert "openvino" in page.inner_text("#details .chips")
    box(page, SHOWN).click()
    assert (
        selected(page) == SHOWN
        and "Refused" in page.inner_text("#details")
        and "Remedy" in page.inner_text("#details")
    )
    assert page.locator("img").count() == 0 and page.title().startswith("requant explain")
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content")


@pytest.mark.parametrize(
    ("dot", "words"), [(None, "install graphviz"), ("exit 3", "dot failed"), ("echo node 99 1 1", "dot")]
)
def test_the_page_is_whole_without_a_working_graphviz(report, digits, tmp_path, dot, words):
    if dot:
        (tmp_path / "dot").write_text(f"#!/bin/sh\n{dot}\n")
        (tmp_path / "dot").chmod(0o755)
    page, messages = report("inspect", digits / "digits.tflite", path=str(tmp_path))
    assert words in messages and words in page.inner_text("#drawing-notice")
    assert page.locator(".edge").count() == page.locator(".node").count() - 1 and not boxes_overlap(page)
    box(page, "conv3").click()
    assert selected(page) == "conv3" and "integer" in page.inner_text("#details .chips")


def test_a_model_whose_shapes_are_open_still_has_its_graph(report):
    x = helper.make_tensor_value_info("x", 1, ["batch", "length"])
    page, messages = report("inspect", make_model([node("Relu", ["x"], "relu")], {"x": x}, {}, ["relu_out"]))
    assert "no times" in messages and page.locator("#time-chart").count() == 0
    assert selected(page) == "relu" and "f32[batch,length]" in page.inner_text("#details")


def test_a_thousand_nodes_are_laid_out_and_can_be_searched(report, graphviz):
    rng = np.random.default_rng(0)
    values, nodes = ["x"], []
    for index in range(1000):
        nodes.append(
            node("Add", [values[-1], values[-rng.integers(1, min(6, len(values)) + 1)]], f"n{index}")
        )
        values.append(f"n{index}_out")
    page, _ = report("inspect", make_model(nodes, {"x": np.zeros((1, 4), np.float32)}, {}, values[-1:]))
    assert page.locator(".node").count() == 1001
    assert page.is_hidden("#drawing-notice") and not boxes_overlap(page)
    page.fill("#search", "n876")
    found, viewport = box(page, "n876").bounding_box(), page.locator("#viewport").bounding_box()
    assert selected(page) == "n876" and viewport["y"] < found["y"] < viewport["y"] + viewport["height"]
