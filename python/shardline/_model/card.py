"""What an exported model says about itself, in a file that TensorFlow ignores."""

import json
import math
from dataclasses import asdict, dataclass, field, replace

from shardline._base.errors import ShardlineError, UsageError
from shardline._base.escapes import escape, unescape
from shardline._base.types import JsonObject
from shardline._model.sizes import Size
from shardline._storage.folders import Folder

FILE = "assets.extra/shardline.json"
ARCHITECTURE = "assets.extra/keras.json"
EXPORT_AGAIN = "Delete its folder, and repeat the train command to export it again"
_VERSION = 1


@dataclass(frozen=True)
class Card:
    model: str
    # Built around downloaded weights. That can change the layers too, as in EfficientNet.
    pretrained: bool
    size: Size
    eval_crop: str
    classes: list[str]
    multi_label: bool
    temperature: float = 1.0  # The network's logits are divided by it.
    rendering: JsonObject = field(default_factory=dict)  # The dataset's.
    # With several labels: above what probability each class counts as present. Otherwise 0.5.
    thresholds: list[float] = field(default_factory=list)
    untrained: list[int] = field(default_factory=list)  # The classes that had no training image.
    revision: str = ""  # Of the pretrained weights, on Hugging Face.
    # Of DINOv2: the blocks that are read, and the queries that pool each.
    blocks: list[int] = field(default_factory=list)
    queries: int = 0
    marks_unknown: bool = False  # It has landmarks.
    # From validation: a least probability, the share of images that reach it, and their accuracy.
    coverage: list[list[float]] = field(default_factory=list)
    sure_from: float = 0  # The probability that a target precision has set.

    def for_precision(self, target: float) -> "Card":
        """The same, but sure of as many images as it can be while that share of them is right."""
        if not target:
            return self
        if not self.coverage:
            raise UsageError(
                "--target-precision needs a model with one label an image, which this release "
                "has trained with a validation split. Leave it out, or train again"
            )
        for least, _, precision in self.coverage:
            if precision >= target:
                return replace(self, sure_from=max(least, 1e-9))
        best = math.floor(1000 * self.coverage[-1][2]) / 1000
        raise UsageError(
            f"the validation images show a precision of {best} at most. Lower "
            "--target-precision, or train with more of them"
        )

    @property
    def encoded_classes(self) -> list[bytes]:
        return [name.encode("utf-8", "surrogateescape") for name in self.classes]

    def to_json(self) -> str:
        fields = {"version": _VERSION, **asdict(self), "classes": list(map(escape, self.classes))}
        for newer in [*fields][[*fields].index("rendering") :]:
            if not fields[newer]:
                del fields[newer]
        return json.dumps(fields, indent=2)


def read_card(folder: Folder) -> Card:
    """Of the model in `folder`."""
    if not (folder.has("saved_model.pb") and folder.has(FILE)):
        raise ShardlineError(
            f"{folder} holds no trained model. Give the OUTPUT of a `shardline train` that has "
            "finished"
        )
    try:
        fields = json.loads(folder.read_bytes(FILE))
        if (version := fields.pop("version")) != _VERSION:
            raise ShardlineError(
                f"the model in {folder} has version {version}, but this Shardline reads version "
                f"{_VERSION}. Upgrade Shardline"
            )
        return Card(**{**fields, "classes": [unescape(name) for name in fields["classes"]]})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ShardlineError(f"{folder / FILE} is damaged ({error}). {EXPORT_AGAIN}") from error
