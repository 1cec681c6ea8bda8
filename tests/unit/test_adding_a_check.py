"""The check that docs/architecture.md walks through, plugged in with no other change."""

import re

import pytest

from kubevitals.checks import CHECKS
from kubevitals.cli.settings import AllSettings
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.targets import ApiserverTarget
from kubevitals.outputs.exposition import samples_of, write
from lab import ROOT
from tests.support.simulation import causes, failure, kubeadm_world, summary
from tests.support.world import pod


@pytest.fixture
def example():
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    names = {}
    exec(source, names)
    return names


def test_example_has_its_watch_verdict_metrics_and_causes(example):
    world = kubeadm_world(checks=(*CHECKS, example["StuckNamespacesCheck"]()))
    assert world.run(5).get("namespaces").state == "healthy"

    world.apply(example["NAMESPACES"].resource, "old", metadata={"deletionTimestamp": world.stamp(700)})
    snapshot = world.run(1)
    assert causes(snapshot) == {"namespaces": "degraded stuck_terminating"}
    assert b'{component="namespaces",reason="stuck_terminating"} 1' in write(
        samples_of(snapshot), as_openmetrics=False
    )

    world.answers.append(lambda target: isinstance(target, ApiserverTarget) and failure(Reason.REFUSED))
    world.problems[None] = Problem(Reason.REFUSED, "")
    assert summary(world.run(1))["namespaces"] == "unknown stale < kube-apiserver"


def test_example_without_its_right_is_not_checked(example):
    world = kubeadm_world(checks=(*CHECKS, example["StuckNamespacesCheck"]()))
    world.deny(example["NAMESPACES"])

    snapshot = world.run(5)

    assert (snapshot.state, snapshot.not_checked[0].message) == (
        "healthy",
        "grant list and watch on namespaces",
    )


@pytest.mark.parametrize("method", ["watches", "discover", "judge"])
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.name)
def test_check_that_raises_is_unknown_and_the_others_go_on(check, method, monkeypatch):
    world = kubeadm_world(settings=AllSettings(active_checks=True))
    world.add_pods(pod("agent", {"k8s-app": "konnectivity-agent"}, static=False))
    world.run(5)

    def raises(*_):
        raise KeyError("s3cret")

    monkeypatch.setattr(check, method, raises)
    world.state.reconfigure(world.state.settings)
    snapshot = world.run(3)

    failed = {each.name for each in snapshot.components if each.reason == "probe_error"}
    assert failed == {each.name for each in world.state.plan.by_check[check.name]}
    assert "unhealthy" not in {each.state for each in snapshot.components}
    assert "s3cret" not in repr(snapshot)
