import json
import re
from html.parser import HTMLParser

import pytest

from igb.errors import InputError
from igb.training.profiling import Outputs
from igb.training.profiling.report import html_report
from igb.training.profiling.trace import chrome_trace


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_nothing_is_loaded(made_up_profile):
    name = '</title><script>alert(1)</script><img src="x">&amp;'
    html = html_report(made_up_profile(dataset=name, failed={"uva": name}))
    page = Page(html)
    assert page.text.count(name) == 3
    assert not {"script", "img", "link"} & {tag for tag, _ in page.tags}
    assert not re.search(r"https?:|url\(|@import", html)


@pytest.mark.parametrize("synthetic", [False, True])
def test_synthetic_data_is_marked(made_up_profile, synthetic):
    result = made_up_profile(synthetic=synthetic)
    assert ("synthetic" in Page(html_report(result)).text) == synthetic
    assert json.loads(chrome_trace(result))["otherData"]["synthetic"] == synthetic


def test_bars_share_one_scale(made_up_run, made_up_profile):
    page = Page(html_report(made_up_profile(made_up_run(wait=3), made_up_run(wait=1))))
    boxes = [(box["class"], box["style"]) for tag, box in page.tags if "style" in box]
    assert boxes[:4] == [
        ("compute", "left:0.000%;width:25.000%"),
        ("wait", "left:25.000%;width:75.000%"),
        ("compute", "left:0.000%;width:25.000%"),
        ("wait", "left:25.000%;width:25.000%"),
    ]


def test_the_trace_has_a_process_for_each_run_in_microseconds(made_up_run, made_up_profile):
    result = made_up_profile(made_up_run(), made_up_run(placement="mmap"))
    events = json.loads(chrome_trace(result))["traceEvents"]
    assert [e["args"]["name"] for e in events if e["name"] == "process_name"] == ["disk", "mmap"]
    computed = [(e["pid"], e["ts"], e["dur"]) for e in events if e["name"] == "compute"]
    assert computed == [(1, 100_000, 100_000), (2, 100_000, 100_000)]


@pytest.mark.parametrize(("kind", "other"), [("report", "trace"), ("trace", "report")])
def test_only_an_earlier_output_is_replaced_unasked(tmp_path, made_up_profile, kind, other):
    path = tmp_path / "out"
    for name in ("first", "second"):
        Outputs(**{kind: path}).write(made_up_profile(dataset=name))
    assert "second" in path.read_text()
    with pytest.raises(InputError, match="--overwrite"):
        Outputs(**{other: path})
    Outputs(**{other: path}, overwrite=True).write(made_up_profile(dataset="third"))
    assert "third" in path.read_text()
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_appears_during_the_run_is_kept(tmp_path, made_up_profile):
    outputs = Outputs(tmp_path / "out")
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        outputs.write(made_up_profile())
    assert (tmp_path / "out").read_text() == "mine"
