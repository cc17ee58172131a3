"""Fine-tunes a pretrained ResNet-18 on class folders of photos, over three different splits.

    .venv/bin/python examples/flowers.py flower_photos/ /tmp/flowers

The goal was set on 630 of the TensorFlow team's flower photos. Each split holds a fifth out as
`test` and has no validation, so the last epoch is exported and nothing picks it. This exits with
status 1 if the mean accuracy is under 0.88, or if the exported model, given the original files,
disagrees with evaluation on over 2% of them.
"""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path

import tensorflow as tf

import shardline

LEAST_ACCURACY = 0.88
LEAST_AGREEMENT = 0.98
SEEDS = (0, 1, 2)
SIZE = 224
FLAGS = "--split train=0.8,test=0.2 --model hf://timm/resnet18.a1_in1k"


def agreement(photos: Path, output: Path) -> float:
    """Between the answers on the loader's pixels, which evaluation counts, and on the files."""
    model, dataset = tf.saved_model.load(output / "model"), shardline.open(output / "dataset")
    same = []
    for batch in dataset.batches("test", batch_size=32, size=SIZE, eval_crop="full"):
        records = dataset.records("test", batch.ids)
        files = tf.constant([(photos / record.filename).read_bytes() for record in records])
        served = model.signatures["serving_default"](image_bytes=files)["probabilities"].numpy()
        evaluated = model.logits(batch.images).numpy()
        same += (served.argmax(axis=1) == evaluated.argmax(axis=1)).tolist()
    return sum(same) / len(same)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path, help="a folder for each class")
    parser.add_argument("folder", type=Path, help="gets a dataset and a model for each split")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, help="one for each split")
    arguments = parser.parse_args()

    accuracies, agreements = [], []
    for seed in arguments.seeds:
        output = arguments.folder / f"seed-{seed}"
        if not (output / "metrics.json").exists():
            command = ["run", arguments.photos, output, f"--seed={seed}", *FLAGS.split()]
            subprocess.run([sys.executable, "-m", "shardline", *command], check=True)
        test = json.loads((output / "metrics.json").read_bytes())["test"]
        accuracies.append(test["accuracy"])
        agreements.append(agreement(arguments.photos, output))
        print(
            f"Seed {seed}: accuracy {accuracies[-1]:.3f} on {test['count']} photos; "
            f"the export agrees on {agreements[-1]:.1%}"
        )
    mean = statistics.mean(accuracies)
    print(f"Mean accuracy: {mean:.3f}")
    return 0 if mean >= LEAST_ACCURACY and min(agreements) >= LEAST_AGREEMENT else 1


if __name__ == "__main__":
    sys.exit(main())
