import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.openmetrics import parser as openmetrics_parser
from prometheus_client.parser import text_string_to_metric_families

from kubevitals.model import metrics
from kubevitals.model.verdicts import NodeReport, NodeRow, Snapshot
from kubevitals.outputs.blocks import Block, gzipped
from kubevitals.outputs.exposition import Exposition
from kubevitals.outputs.families import OPENMETRICS_END, Form, render

NAMES = ("a", "100% %s %a", 'x"} 1\\', "two\nlines 2", "# é")


def histogram(observations):
    made = metrics.Histogram(metrics.LATENCY_BOUNDS)
    for each in observations:
        made.observe(each)
    return made


def parsed(text, as_openmetrics):
    if as_openmetrics:
        return list(openmetrics_parser.text_string_to_metric_families((text + OPENMETRICS_END).decode()))
    return list(text_string_to_metric_families(text.decode()))


VALUES = {
    metrics.WATCH_AGE: st.floats(0, 1e22) | st.booleans(),
    metrics.LEADER_CHANGES: st.integers(0, 2**40),
    metrics.PROBE_DURATION: st.lists(st.floats(0, 9), max_size=5).map(histogram),
}
SERIES = st.lists(st.tuples(st.sampled_from([*VALUES]), st.sampled_from(NAMES)), unique=True)


@pytest.mark.parametrize("as_openmetrics", [True, False])
@given(data=st.data(), first=SERIES, second=SERIES)
def test_filled_form_says_what_a_new_rendering_would(as_openmetrics, data, first, second):
    form = Form(as_openmetrics=as_openmetrics)

    for series in (first, first, second):
        samples = [metric(data.draw(VALUES[metric]), name) for metric, name in series]
        afresh = render(samples, as_openmetrics=as_openmetrics)

        assert parsed(form.fill(samples), as_openmetrics) == parsed(afresh, as_openmetrics)


@given(st.lists(st.binary(), max_size=6))
def test_blocks_join_into_one_valid_gzip_stream(texts):
    assert gzip.decompress(gzipped([Block(text) for text in texts])) == b"".join(texts)


def test_kept_node_series_follow_their_rows_and_lose_readiness_when_stale():
    exposition, steady = Exposition(), (NodeRow('b"', True),)

    def scrape(row, is_fresh=True):
        nodes = NodeReport(message="", total=2, shards=((row,), (), steady), is_fresh=is_fresh)
        blocks = exposition.blocks(Snapshot(time=0, nodes=nodes), (), as_openmetrics=False)
        families = parsed(b"".join(block.text for block in blocks), as_openmetrics=False)
        return [{each.labels["node"]: each.value for each in family.samples} for family in families]

    assert scrape(NodeRow("a", False)) == [{"a": 0, 'b"': 1}, {"a": 0, 'b"': 0}, {"a": 0, 'b"': 0}]
    assert scrape(NodeRow("a", True, 2, 3)) == [{"a": 1, 'b"': 1}, {"a": 2, 'b"': 0}, {"a": 3, 'b"': 0}]
    assert scrape(NodeRow("a", True, 2, 3), is_fresh=False) == [{"a": 2, 'b"': 0}, {"a": 3, 'b"': 0}]
