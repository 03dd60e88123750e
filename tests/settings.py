"""The real settings, in a new XOLO_HOME that the commands a test starts also use."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("XOLO_")]:
    if not name.startswith("XOLO_TEST_"):
        del os.environ[name]
os.environ["XOLO_HOME"] = tempfile.mkdtemp(prefix="xolo-home-")
os.environ["XOLO_TENANT_APPS"] = "tests.support.notes tests.support.shop"
atexit.register(shutil.rmtree, os.environ["XOLO_HOME"], ignore_errors=True)

from xolo.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
