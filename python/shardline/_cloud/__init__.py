"""What Dataflow and Vertex AI share: reaching a Google Cloud project, and checking it."""

import hashlib
import json
from typing import Any


def digest(*values: Any) -> str:
    """A short name for JSON values, fit for a label."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]
