"""What earlier releases wrote. Each folder in stored/ has a tiny model and the scores it gave."""

import json
from pathlib import Path

import numpy as np
import pytest

import engine
from export.convert import export_model
from tests.helpers import assert_same

RELEASES = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
@pytest.mark.parametrize("form", ["ember.ckpt", "ember.onnx", "exported again"])
def test_a_stored_model_gives_the_scores_that_it_gave(release, form):
    expected = json.loads((release / "scores.json").read_text("utf-8"))
    folder = release / form
    if form == "exported again":
        manifest = export_model(release / "ember.onnx", folder := Path("again.onnx"))
        assert "body.cpu.onnx" in manifest.files
    with engine.load(folder, device="cpu") as model:
        scores = model.score([case["row"] for case in expected], explain=True).to_pylist()
    assert_same(scores, expected)
    for found, case in zip(scores, expected, strict=True):
        places = [[part["component"], part["position"]] for part in found["evidence"]]
        assert places == [part[:2] for part in case["evidence"]]
        weights = [part["weight"] for part in found["evidence"]]
        np.testing.assert_allclose(weights, [part[2] for part in case["evidence"]], atol=1e-4)
