"""`engine.load`: any model folder to a scorer on this machine's best runtime."""

import fcntl
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

import engine
from engine.errors import DeviceError, ModelError
from engine.models import read_model
from engine.models.manifest import MANIFEST, Manifest, new_folder
from engine.runtimes.devices import choose_device
from engine.runtimes.protocol import Runtime
from engine.scorer import Scorer
from engine.settings import STARTER, Resources
from engine.storage import UNFINISHED, Location

__all__ = ["Scorer", "find_model", "load", "open_scorer"]

log = logging.getLogger(__name__)


def load(model: str | os.PathLike[str] | None = None, **resources: Any) -> Scorer:
    """Load a checkpoint, ONNX or plan folder, local or on S3; by default the bundled starter.

    The keywords are `device`, `workers`, `cores`, `batch_size`, `ela`, `cache` and `cache_gb`,
    and mean what the options of `engine score` do.
    """
    if resources.get("cache"):
        resources["cache"] = Path(resources["cache"])
    return open_scorer(*find_model(model), Resources(**resources), interactive=True)


def find_model(model: str | os.PathLike[str] | None) -> tuple[Path, Manifest]:
    """The model's folder on this machine, with every file checked."""
    location = Location.parse(STARTER if model is None else model)
    folder = _download(location) if location.remote else Path(location.path)
    manifest = Manifest.read(folder)
    if manifest.notice:
        log.warning("%s", manifest.notice)
    return folder, manifest


def open_scorer(
    folder: Path, manifest: Manifest, resources: Resources, *, interactive: bool = False
) -> Scorer:
    """`interactive` lets a few images use all cores, for a second copy of the backbone."""
    if choose_device(resources) == "cuda":
        folder, manifest, runtime = _on_gpu(folder, manifest)
        return Scorer(read_model(folder, manifest), manifest, runtime, resources)
    from engine.runtimes.onnx_cpu import OnnxCpu

    if resources.device == "auto":
        log.info("There is no NVIDIA GPU, so the ONNX graphs run on the CPU.")
    if manifest.form == "checkpoint":
        folder, manifest = _exported(folder, manifest, "ONNX", precision="fp32")
    model, cores = read_model(folder, manifest), resources.threads
    threads = cores if model.spreads_over_cores or (interactive and model.images) else 1
    lanes = 1 if model.spreads_over_cores else cores
    return Scorer(model, manifest, OnnxCpu(folder, manifest.stages, threads, lanes), resources)


def _on_gpu(folder: Path, manifest: Manifest) -> tuple[Path, Manifest, Runtime]:
    from engine.runtimes import onnx_cuda, tensorrt

    if manifest.precision == "int8":
        raise DeviceError(
            f"{folder} is at int8, for the CPU. Pass --device cpu, or use its source."
        )
    if manifest.form != "onnx" and tensorrt.installed():
        if manifest.plan_target != (target := tensorrt.plan_target()):
            folder, manifest = _exported(folder, manifest, target, precision="fp16", plans=True)
        return folder, manifest, tensorrt.TensorRt(folder, manifest.stages)
    if manifest.form == "plan":
        log.warning("%s Using ONNX Runtime on CUDA.", tensorrt.NOT_INSTALLED)
    if manifest.precision == "fp32" and (manifest.backbone or manifest.form == "checkpoint"):
        folder, manifest = _exported(folder, manifest, "ONNX at fp16", precision="fp16")
    return folder, manifest, onnx_cuda.OnnxCuda(folder, manifest.stages)


def _exported(folder: Path, manifest: Manifest, target: str, **how: Any) -> tuple[Path, Manifest]:
    def export(output: Path) -> None:
        log.warning(
            "Exporting %s to %s for this machine, once, into %s.", folder.name, target, output
        )
        from export.convert import export_model

        export_model(folder, output, **how)

    kind = "".join(letter if letter.isalnum() else "-" for letter in target.lower())
    return _cached(f"{manifest.fingerprint}-{engine.__version__}-{kind}", export)


def _download(location: Location) -> Path:
    if not (location / MANIFEST).exists():
        raise ModelError(f"{location} is not a model: it has no {MANIFEST}.")
    manifest = Manifest.parse((location / MANIFEST).read(), f"{location / MANIFEST}")

    def download(output: Path) -> None:
        with new_folder(output) as folder:
            for name in (*manifest.files, MANIFEST):
                if not (location / name).exists():
                    raise ModelError(f"{location / name} is missing. Copy the model again.")
                (folder / name).write_bytes((location / name).read())

    return _cached(manifest.fingerprint, download)[0]


def _cached(name: str, make: Callable[[Path], None]) -> tuple[Path, Manifest]:
    """A model in the user's cache. One process makes it while the others wait."""
    home = platformdirs.user_cache_path("fake-news-engine") / "models" / name
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            return home / "model", Manifest.read(home / "model")
        except ModelError:
            for leftover in (home / "model", *home.glob(f"{UNFINISHED}*")):
                shutil.rmtree(leftover, ignore_errors=True)
        make(home / "model")
        return home / "model", Manifest.read(home / "model")
