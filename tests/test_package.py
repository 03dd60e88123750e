"""The wheel, installed away from the checkout. Its dependencies are those of the tests."""

import re
import sys
import sysconfig
import urllib.request
import venv
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.beneficios.stack import LOG_IN
from tests.support.processes import ROOT, Xolo

pytestmark = pytest.mark.slow

PACKAGES = ["xolo", "tenancy", "migrator", "beneficios"]


class Installed(Xolo):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        ours = ("XOLO", "DJANGO", "PYTHONPATH")
        self.environment = {k: v for k, v in self.environment.items() if not k.startswith(ours)}
        self.environment["XOLO_HOME"] = str(folder / "home")

    def program(self, name, *arguments, **environment):
        path = self.folder / "venv" / "bin" / name
        return self.spawn(path, *arguments, cwd=self.folder, **environment)

    def start(self, *arguments, **environment):
        return self.program("xolo", *arguments, **environment)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, as `python -m build` does, so that both must be whole."""
    folder = tmp_path_factory.mktemp("dist")
    with closing(Xolo()) as shell:
        shell.spawn(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder).wait()
        offline = ["--no-build-isolation", "--no-deps", "--no-index", "--no-cache-dir"]
        [archive] = folder.iterdir()
        shell.spawn(sys.executable, "-m", "pip", "wheel", *offline, "-w", folder, archive).wait()
    return next(folder.glob("*.whl"))


def test_the_wheel_has_every_file_of_every_app(wheel):
    def files(folder):
        found = [path for path in (ROOT / folder).rglob("*") if path.is_file()]
        return {str(path.relative_to(ROOT)) for path in found if path.suffix != ".pyc"}

    wanted = {name for package in PACKAGES for name in files(package)}
    wanted |= {f"xolo/{name}" for name in files("templates")}
    wanted |= {f"{name[:-3]}.mo" for name in wanted if name.endswith(".po")}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


def test_the_installed_wheel_moves_converts_and_serves(wheel, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    [site] = tmp_path.glob("venv/lib/*/site-packages")
    with closing(Installed(tmp_path)) as xolo:
        pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv" / "bin" / "python"]
        xolo.spawn(*pip, "install", "--no-deps", "--no-index", "--no-compile", wheel).wait()
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        xolo("migrate")
        xolo("tenants", "create", "acme")
        xolo("servers", "add", "annex", "--url", f"sqlite:///{tmp_path / 'annex'}")
        assert "verified" in xolo("move_tenant", "acme", "--to", "annex", "--drain-ms", 0).stdout

        store = {"XOLO_STORAGE_DATABASE_DSN": str(tmp_path / "store.sqlite3")}
        xolo.program("xolo-migrate", "startup", **store).wait()
        assert xolo.program("xolo-migrate", "diagnose", **store).wait().json()["issues"] == []

        url, session = xolo.serve().url, xolo("shell", "-v0", "-c", LOG_IN).stdout.strip()
        request = urllib.request.Request(url, headers={"Cookie": f"sessionid={session}"})
        with urllib.request.urlopen(request) as reply:
            page = reply.read().decode()
        assert "annex" in page
        assets = set(re.findall(r'"(/static/[^"]+)"', page))
        assert {Path(asset).parts[2] for asset in assets} >= {"tenancy", "unfold"}
        for asset in assets:
            with urllib.request.urlopen(url + asset) as reply:
                assert reply.read()
