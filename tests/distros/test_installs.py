"""Debian 13's packages and the tarballs, each installed in a guest with systemd as PID 1."""

import pytest
from pytest import approx

from harness import BUILD, ROOT
from harness.build import C_FLAGS
from harness.report import NO_ANOMALIES
from host import Host, Service, samples
from image import Debian, build_image, dependencies, output
from test_tarball import tarball

MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
BUILDS = {"amd64": "build", "arm64": "build-arm64"}
UNITS = ["perfd.service", "perfd.socket", "perfd-metrics.service"]


@pytest.fixture(params=MACHINES)
def architecture(request):
    return request.param


@pytest.fixture
def workload(architecture, tmp_path):
    output(f"{MACHINES[architecture]}-linux-gnu-gcc", *C_FLAGS, "-static", "-o", tmp_path / "basic",
           "tests/workloads/basic.c", cwd=ROOT)
    return {"/srv/shop/program": tmp_path / "basic"}


def check_service(host):
    """A rule traces a service, and the figures reach the history and Prometheus."""
    host.systemctl("start", "perfd-metrics")
    assert host.systemctl("is-active", *UNITS).split() == ["active"] * 3
    assert host.systemctl("is-enabled", "perfd") == "enabled"
    assert host.status_of("perfd")["Uid"][0] == host.run("id", "-u", "perfd").stdout.strip() != "0"
    shop = Service(host, "shop")
    host.write("/etc/perfd/conf.d/shop.conf", "[rule shop]", f"unit = {shop.unit}", "user = shop",
               "max-overhead = off")
    host.systemctl("reload", "perfd")
    shop.wait_until_traced()
    own = shop.ask("spin", "order", 5, 200_000)
    report = shop.windows()
    assert report.counts() == {"order": 5} and report["anomalies"] == NO_ANOMALIES
    assert report.row("order").total("cpu_ns") == approx(own["cpu_ns"], rel=0.1)
    assert host.windows("--unit", shop.unit, "--since", "1h").counts() == {"order": 5}
    assert [value for name, value in samples(host.scrape(9737).stdout).items()
            if name.startswith("perfd_window_wall_seconds_count{")] == [5]
    assert host.kernel_faults() == []


def test_the_package_on_debian_13(architecture, workload):
    deb, = BUILD.glob(f"distros/trixie/{BUILDS[architecture]}/deb/perfd_*_{architecture}.deb")
    debian = Debian(architecture, "trixie")
    image = build_image(debian, dependencies(deb), {"/root/perfd.deb": deb, **workload})
    with Host(debian.kernel(f"linux-image-cloud-{architecture}"), image, architecture) as host:
        image.unlink()
        host.systemctl("is-system-running", "--wait")
        host.run("dpkg", "--install", "/root/perfd.deb")
        check_service(host)
        host.run("dpkg", "--purge", "perfd")
        assert host.systemctl("is-active", *UNITS, status=None).split() == ["inactive"] * 3


def test_the_tarball_on_debian_11(architecture, workload):
    """With Debian 12's kernel, and the commands of docs/service.md."""
    image = build_image(Debian(architecture, "bullseye"), ["gzip", "tar"],
                        {"/root/perfd.tar.gz": tarball(MACHINES[architecture]), **workload})
    kernel = Debian(architecture).kernel(f"linux-image-cloud-{architecture}")
    with Host(kernel, image, architecture) as host:
        image.unlink()
        host.systemctl("is-system-running", "--wait")
        host.shell("tar -xf /root/perfd.tar.gz -C /usr/local --strip-components=1 "
                   "--no-overwrite-dir --keep-directory-symlink && "
                   "systemd-sysusers && systemctl enable --now perfd")
        check_service(host)
