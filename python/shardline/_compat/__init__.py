"""Names from earlier releases that the package itself no longer uses."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Released modules under `shardline`, and where each is now. A name never leaves this table.
MOVED = {
    "_json": "_base.escapes",
    "beam.fleet": "_compat.fleet",
    "licences": "wheel.licences",
    "packing": "_compat.packing",
    "tf_data": "tf.data",
    "tf_engine": "tf.engine",
    "tf_images": "tf.images",
    "tf_records": "tf.records",
    "training.card": "training.model.card",
    "training.classifier": "training.model.classifier",
    "training.cluster": "training.backends.cluster",
    "training.console": "_base.console",
    "training.evaluate": "serving.evaluation.evaluate",
    "training.evaluator": "training.evaluation.evaluator",
    "training.exif": "serving.graph.exif",
    "training.export": "serving.graph.saved_model",
    "training.failures": "training.backends.tensorflow.failures",
    "training.folders": "storage.folders",
    "training.hardware": "training.backends.tensorflow.hardware",
    "training.inputs": "training.run.inputs",
    "training.interrupts": "training.run.interrupts",
    "training.learner": "training.run.learner",
    "training.loop": "training.run.loop",
    "training.metrics": "training.evaluation.metrics",
    "training.models": "training.model.models",
    "training.monitor": "training.run.monitor",
    "training.networks": "training.model.networks",
    "training.objective": "training.optimization.objective",
    "training.optimizer": "training.optimization.optimizer",
    "training.predict": "serving.prediction.predict",
    "training.report": "training.reporting.report",
    "training.session": "training.run.session",
    "training.train": "training.commands.train",
    "vertex.checks": "vertex.launch.checks",
    "vertex.connection": "_compat.connection",
    "vertex.container": "vertex.spec.container",
    "vertex.custom_job": "vertex.spec.custom_job",
    "vertex.dataflow": "_compat.dataflow",
    "vertex.jobs": "vertex.launch.jobs",
    "vertex.registry": "vertex.launch.registry",
    "vertex.service": "vertex.launch.service",
    "vertex.staging": "vertex.spec.staging",
    "vertex.submission": "vertex.launch.submission",
}


class MovedModules(MetaPathFinder, Loader):
    """Importing an old name gives the module itself, so patching either one patches both."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        return ModuleSpec(name, self) if package == "shardline" and rest in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        now = MOVED[module.__name__.removeprefix("shardline.")]
        sys.modules[module.__name__] = importlib.import_module(f"shardline.{now}")
