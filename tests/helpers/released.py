"""Datasets as release 0.2.0 left them. A fixture would not do: its codecs may not be ours."""

import json
import shutil

import shardline
from support import cli


def as_released(source, dataset, flags, **alike):
    """What that release packed with `flags`. The options in `alike` make us store what it did."""
    cli(
        "pack", source, dataset, *flags, *(f"--{k.replace('_', '-')}={v}" for k, v in alike.items())
    )

    plain = dataset.with_name("plain")
    cli("pack", source, plain, *flags, "--max-rejected=100%")
    fingerprint = json.loads((plain / "sources/plan.json").read_text())["fingerprint"]
    shutil.rmtree(plain)

    receipts = dataset.glob("sources/*.receipt.json")
    for path in [dataset / "manifest.json", dataset / "sources/plan.json", *receipts]:
        ours = f"shardline {shardline.__version__},"
        fields = json.loads(path.read_text().replace(ours, "shardline 0.2.0,"))
        fields.pop("screened", None)
        if "fingerprint" in fields:
            fields["fingerprint"] = fingerprint
        for key in alike:
            fields.get("options", {}).pop(key, None)
        path.write_text(json.dumps(fields, indent=2))
    return dataset
