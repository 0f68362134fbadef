import pytest


@pytest.fixture
def app(db):
    """The name of an ordinary role that has the one grant."""
    name = f"app_{db.name}"
    db.connect().run(f"CREATE ROLE {name} LOGIN; GRANT USAGE ON SCHEMA coord TO {name}")
    return name
