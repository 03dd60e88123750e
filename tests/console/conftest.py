from tests.tenancy.conftest import *  # noqa: F403  The same servers and scenes.
