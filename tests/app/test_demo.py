"""`demo`, and the dashboard that it serves."""

import io
import re

import httpx
import pytest
from PIL import Image

from fisherline.errors import Refused
from fisherline_services.app.demo import MODEL, run_demo
from fisherline_services.cli.output.screen_summary import progress
from tests.support.servers import Server
from tests.support.stack import FISHERLINE, written_verdicts
from tests.support.waiting import wait_for


def test_a_second_demo_serves_the_same_cases_and_leaves_the_real_site_alone(stack, tmp_path):
    out = tmp_path / "demo"
    assert run_demo(out, print, progress()).succeeded
    first = written_verdicts(out)
    assert (out / MODEL).stat().st_mode & 0o077 == 0
    assert any(each.get("gallery") for each in first.values())  # smears, not tables
    stack.settings["destinations"] = [{"name": "real", "url": (tmp_path / "real").as_uri()}]
    command = [*FISHERLINE, "demo", "--out", out, "--serve"]
    demo = Server(command, tmp_path / "demo.log", env=stack.environment()).start()
    try:
        link = wait_for(lambda: re.search(r"http\S+ticket=\S+", demo.log.read_text()), "a link")[0]
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=120) as browser:
            overview = browser.get(link)
            assert f"{len(first)} cases screened" in overview.text
            assert "trained on simulated data" in overview.text
            wait_for(
                lambda: "The night went well" in browser.get(overview.url).text, "a good night"
            )
            browser.base_url = overview.url
            case = re.search(r"/cases/\d+", browser.get("/worklist?kind=mammography").text)[0]
            picture = re.search(r'src="(/cases/[^"]+)', browser.get(case).text)[1]
            sizes = [
                Image.open(io.BytesIO(browser.get(picture + query).content)).height
                for query in ("", "?full=true")
            ]
        assert sizes[0] < sizes[1] == 1150
        assert demo.stop() == 0
    finally:
        demo.kill()
    assert written_verdicts(out) == first
    assert not (tmp_path / "site").exists()
    assert not (tmp_path / "real").exists()


def test_the_demo_keeps_out_of_a_folder_with_real_results(tmp_path):
    (tmp_path / "verdicts.jsonl").write_text("real")
    with pytest.raises(Refused, match="not the demo's"):
        run_demo(tmp_path, print, progress())
    assert (tmp_path / "verdicts.jsonl").read_text() == "real"
