import pytest

from tests.nested.lab import nested_lab

ATTEMPTS = 4  # about one inner boot in four fails under emulation, through no fault of vmtune's


@pytest.mark.inner_boot
@pytest.mark.timeout(2400)
def test_compare_under_real_kvm():
    with nested_lab(seconds=2300) as lab:
        for _ in range(ATTEMPTS):
            outcome = lab.vmtune(
                *("compare", "host", "guest", "--accel", "kvm", "--prepare-host", "--hugepages", "2M", "--reserve", 1),
                *("--memory", "512M", "--rounds", 1, "--quick", "--bench", "pubsub:rate=max", "--format", "json"),
                status=None,
            )
            if outcome.status == 0:
                break
        results = outcome.expecting(0).json
        pools = lab.shell("cat /sys/devices/system/node/node*/hugepages/*/nr_hugepages").stdout
    assert results["sides"]["guest"]["execution"] == "emulated"  # KVM on an emulated CPU is no hardware either
    assert {series["side"] for series in results["results"]} == {"host", "guest"}
    assert set(pools.split()) == {"0"}
