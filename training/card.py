"""The model card: what a checkpoint learned from, how it did, and how far to trust it."""

from collections import Counter
from pathlib import Path

from engine.models.manifest import Manifest
from engine.storage import Location
from training.data import Examples, LabelledFiles
from training.splits import Split, groups_are_unseen


def write_card(
    path: Path, manifest: Manifest, files: LabelledFiles, examples: Examples, split: Split
) -> None:
    counts = Counter(examples.scheme[label] for label in examples.labels[split.train])
    names = ", ".join(f"`{Location.parse(text).name}`" for text in files.inputs)
    unseen = (
        "The test rows come from publishers or events that training never saw."
        if groups_are_unseen(examples, split.train, split.test)
        else "The test rows may share publishers and events with the training rows. Expect lower "
        "figures on new ones."
    )
    rows = [
        f"| {name} | {m['accuracy']:.3f} ({m['accuracy_interval'][0]:.3f} to "
        f"{m['accuracy_interval'][1]:.3f}) | {m['macro_f1']:.3f} | {m['calibration_error']:.3f} |"
        for name, m in manifest.metrics["test"].items()
    ]
    lines = [
        f"# Model card: {manifest.kind}",
        "",
        "A score ranks items for review. It is no fact-check: the model has learned what the "
        "labelled items look like, and knows nothing of whether a claim is true.",
        *(["", manifest.notice] if manifest.notice else []),
        "",
        "## Data",
        "",
        f"From {names}: {len(split.train):,} rows for training "
        f"({', '.join(f'{n:,} {label}' for label, n in counts.most_common())}), "
        f"{len(split.valid):,} for early stopping and calibration, and {len(split.test):,} for "
        "the test. The labels mean whatever they mean in those files. Probabilities assume this "
        "mix of labels; for another, see `engine evaluate --prevalence`.",
        "",
        "## Test",
        "",
        *(
            [
                unseen,
                "",
                "| | Accuracy (95% interval) | Macro-F1 | Calibration error |",
                "|---|---|---|---|",
                *rows,
            ]
            if rows
            else ["There were no test rows."]
        ),
    ]
    path.write_text("\n".join(lines) + "\n", "utf-8")
