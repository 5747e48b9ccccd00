"""Changes environment variables for a while."""

import contextlib
import os
from collections.abc import Iterator


@contextlib.contextmanager
def variables_set(**variables: str) -> Iterator[None]:
    """mock.patch.dict rebuilds the whole environment, which can crash a thread that reads it."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
