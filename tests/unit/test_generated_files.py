import re

import pytest
import yaml

from lab import ROOT
from tools.generate import generated, manifests
from tools.reference import ALL_METRICS

RULES = yaml.safe_load((ROOT / "alerts" / "kubevitals.rules.yaml").read_text())["groups"][0]["rules"]
ALERTS = sorted({rule["alert"] for rule in RULES if "alert" in rule})


@pytest.mark.parametrize("source", [generated, manifests])
def test_generated_files_are_up_to_date(source):
    stale = [str(path) for path, text in source().items() if not path.exists() or path.read_text() != text]

    assert not stale, "run `make generate`"


def test_rules_panels_and_runbooks_name_only_metrics_that_exist():
    known = {rule["record"] for rule in RULES if "record" in rule}
    for metric in ALL_METRICS:
        suffixes = ("_bucket", "_count", "_sum") if metric.type == "histogram" else ("",)
        known |= {metric.name + suffix for suffix in suffixes}
    files = [
        *(ROOT / "alerts").iterdir(),
        *(ROOT / "dashboards").iterdir(),
        *(ROOT / "docs" / "runbooks").iterdir(),
    ]

    named = {name for path in files for name in re.findall(r"\bkubevitals[_:][a-z_]+", path.read_text())}

    assert len(named) > 30
    assert named <= known


@pytest.mark.parametrize("alert", ALERTS)
def test_each_alert_links_to_a_complete_runbook(alert):
    assert all(
        rule["annotations"]["runbook_url"].endswith(f"/{alert}.md")
        for rule in RULES
        if rule.get("alert") == alert
    )
    headings = re.findall(r"^## (.*)", (ROOT / "docs" / "runbooks" / f"{alert}.md").read_text(), re.M)

    assert headings == ["Meaning", "Impact", "Diagnosis", "Mitigation"]


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]

    links = [
        (page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]

    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
