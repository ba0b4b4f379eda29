# SPDX-License-Identifier: GPL-2.0-only
"""Routes: paths with their ids folded, from a live nginx and from files of either kind."""
import gzip
import re
import socket

import pytest

import made_up
from harness import TIMEOUT, program, report, vmtop, wait_for
from made_up import Samples
from scraping import get, metric
from servers import SERVERS, json_of

FRAMES = [("handle", "app.lua", 1, 2)]
WORK = "local x = 0 for i = 1, 1e5 do x = (x + i / 2) % 1009 end ngx.say(x)"


def routes(*arguments):
    rows = report("--view", "routes", *arguments)["routes"]
    return {row["name"]: row["value"] for row in rows if row["name"] != "(none)"}


def recording(path, counts, start):
    samples = [Samples(range(count), "I", FRAMES, route=route) for route, count in counts.items()]
    return made_up.write(path, samples, 1, start=start)


@pytest.fixture
def raw(tmp_path):
    """As vmtop wrote before it folded routes, and as it does under --raw-routes."""
    return recording(tmp_path / "raw.pb.gz", {"/item/8471": 10, "/item/9": 20, "/home": 5}, 100)


@pytest.fixture
def folded(tmp_path):
    return recording(tmp_path / "folded.pb.gz", {"/item/{id}": 30, "/errors/404": 7}, 200)


@pytest.mark.once
def test_a_shop_with_a_million_items_has_one_route(nginx, serve, spawn, tmp_path):
    web = nginx(f"location / {{ content_by_lua_block {{ {WORK} }} }}")
    server = serve("-p", web.pid, "--uri")
    spawn(program("wrk"), "-t1", "-c2", f"-d{TIMEOUT}s", "-s", SERVERS / "items.lua", web.url)
    wait_for(lambda: metric(server, "vmtop_route_cpu_seconds_total") > 0.05)
    assert re.findall(r'route="(.*?)"', get(server.port, "/metrics")[1].decode()) == ["/item/{id}"]
    scraped = gzip.decompress(get(server.port, "/debug/pprof/profile?seconds=0.2")[1])
    assert b"/item/{id}" in scraped and not re.search(rb"/item/\d", scraped)

    live = ("-p", web.pid, "-F", 997, "--duration", 0.2)
    assert list(routes(*live, "--route", "/item/8471")) == ["/item/{id}"]
    assert list(routes(*live, "--route-map", "^/(it)em/=$1s", "--route", "/item/1")) == ["its"]
    vmtop("record", *live, "--uri", "--raw-routes", "-o", tmp_path / "raw.pb.gz")
    paths = routes("-i", tmp_path / "raw.pb.gz")
    assert len(paths) > 5 and all(re.fullmatch(r"/item/\d+", path) for path in paths)


@pytest.mark.once
def test_dump_folds_the_route_of_a_stuck_request(nginx):
    web = nginx("location / { content_by_lua_block { while true do end } }")

    def dumped(*options):
        processes = json_of("dump", "-p", web.pid, *options)["processes"]
        return [stack["route"] for each in processes for stack in each["stacks"] if stack["route"]]

    with socket.create_connection(("127.0.0.1", web.port)) as client:
        client.sendall(b"GET /item/8471 HTTP/1.0\r\n\r\n")
        assert wait_for(dumped) == ["/item/{id}"]
        assert wait_for(lambda: dumped("--raw-routes")) == ["/item/8471"]


def test_a_file_of_paths_keeps_them_until_a_route_is_asked_for(raw, tmp_path):
    assert routes("-i", raw) == {"/item/8471": 10, "/item/9": 20, "/home": 5}
    assert routes("-i", raw, "--route", "/item/8471") == {"/item/8471": 10}
    assert routes("-i", raw, "--route", "/item/{id}") == {"/item/{id}": 30}
    assert routes("-i", raw, "--route-map", "^/h=front") == {"/item/{id}": 30, "front": 5}
    assert routes("-i", raw, "--fold-routes", "--to", 0.002) == {"/item/{id}": 4, "/home": 2}
    vmtop("report", "-i", raw, "--fold-routes", "-o", tmp_path / "clean.pb.gz")
    assert b"/item/8471" not in gzip.decompress((tmp_path / "clean.pb.gz").read_bytes())
    assert routes("-i", tmp_path / "clean.pb.gz") == {"/item/{id}": 30, "/home": 5}


def test_a_folded_file_is_asked_by_path_or_by_route(folded):
    assert routes("-i", folded, "--route", "/item/8471") == {"/item/{id}": 30}
    assert routes("-i", folded, "--route", "/errors/404") == {"/errors/404": 7}
    assert "route /item/{id}" in vmtop("-i", folded, "-b", "--route", "/item/8471").stdout


def test_files_of_both_kinds_are_merged_and_compared_by_route(raw, folded):
    assert routes("-i", raw, "-i", folded) == {"/item/{id}": 60, "/home": 5, "/errors/404": 7}
    assert routes("-i", raw, "-i", folded, "--raw-routes")["/item/9"] == 20
    sides = json_of("diff", raw, folded, "--route", "/item/8471")
    assert sides["before"]["samples"] == sides["after"]["samples"] == 30


@pytest.mark.parametrize("options, cause", [
    (["--route-map", "^/static/"], "takes REGEX=LABEL"),
    (["--route-map", "^/static/="], "takes REGEX=LABEL"),
    (["--route-map", "(=x"], "missing"),
    (["--route-map", "^/(a)=$2"], "no group for $2"),
    (["--raw-routes", "--fold-routes"], "not both")])
def test_a_bad_rule_is_refused(raw, options, cause):
    assert cause in vmtop("report", "-i", raw, *options, status=2).stderr
