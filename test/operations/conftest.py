from core.conftest import app  # noqa: F401
