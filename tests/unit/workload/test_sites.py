"""Inferring a site from a workload, and fitting a workload to a site."""

from dataclasses import replace

from ptl.utils.replay.workload.fitting import fit
from ptl.utils.replay.workload.generating import generate
from ptl.utils.replay.workload.inferring import infer_site, inference
from ptl.utils.site.model import Site


def sizes(site, resource):
    return {name: node.get(f"resources_available.{resource}") for name, node in site.nodes.items()}


def test_nodes_are_as_large_as_what_ran_on_them_at_once(log):
    gpu = {"select": "1:ncpus=2:ngpus=1:kind=a100", "lic": 2}
    log.job("1", 0, 0, 50, asks=gpu, on="(n1:ncpus=2:ngpus=1:mem=1024kb)", queue="gpu")
    log.job("2", 0, 10, 60, ncpus=2)
    log.job("3", 0, 60, 70, ncpus=3)
    whole = {"select": "1:ncpus=1", "place": "excl:group=rack"}
    log.job("4", 0, 0, 9, asks=whole, on="(n2:ncpus=1)", more={"resource_assigned.ncpus": 4})
    two = "(m1:ncpus=1)+(m2:ncpus=1)"
    log.job("5", 0, 0, 9, asks=whole, on=two, more={"resource_assigned.ncpus": 12})
    site = infer_site(log.read())
    assert sizes(site, "ncpus") == {"m1": "6", "m2": "6", "n1": "4", "n2": "4"}
    assert sizes(site, "mem") == {"m1": "0kb", "m2": "0kb", "n1": "1024kb", "n2": "1024kb"}
    assert (sizes(site, "ngpus")["n1"], sizes(site, "kind")["n1"]) == ("1", "a100")
    assert sizes(site, "kind")["n2"] is None
    assert site.resources == {
        "kind": {"type": "string_array", "flag": "h"},
        "lic": {"type": "long"},
        "ngpus": {"type": "long", "flag": "nh"},
        "rack": {"type": "string_array", "flag": "h"},
    }
    assert (list(site.queues), site.server["default_queue"]) == (["gpu", "q"], "q")
    assert site.queues["gpu"]["default_chunk.mem"] == "1024kb"
    assert site.users == {"ann": ["g"]}
    assert "4 node(s) with 20 CPUs, 2 queue(s)" in inference(site)


def test_what_few_jobs_were_given_unasked_is_no_default(log):
    log.job("1", 0, 0, 5, on="(n1:ncpus=1:mem=1kb)")
    log.job("2", 0, 0, 5, on="(n2:ncpus=1:mem=1kb:ngpus=0)")
    log.job("3", 0, 0, 5, on="(n3:ncpus=1:ngpus=1)")
    assert [key for key in infer_site(log.read()).queues["q"] if "." in key] == [
        "default_chunk.mem"
    ]


def test_a_stated_machine_is_shared_among_its_nodes():
    workload = replace(generate(5), machine={"nodes": 3, "ncpus": 64})
    assert sizes(infer_site(workload), "ncpus") == {"node1": "21", "node2": "21", "node3": "22"}


def test_a_request_keeps_only_what_the_sites_users_may_ask_for(log):
    asks = {"select": "1:ncpus=1:pro=2", "ngpus": 0, "rank": 5, "lic": 1, "walltime": 9}
    asks["place"] = "excl:group=rack"
    log.job("1", 0, 0, 5, asks=asks)
    site = Site(resources={"ngpus": {"flag": "nh"}, "rank": {"flag": "r"}, "lic": {"flag": "q"}})
    workload = fit(log.read(), site)
    expected = {"select": "1:ncpus=1", "lic": "1", "walltime": "9", "place": "excl"}
    assert workload.jobs[0].resources == expected
    assert (workload.gaps[0].jobs, workload.gaps[0].text.split(": ")[1]) == (1, "pro, rack")


def test_a_job_takes_the_route_that_it_took_or_must_have(log):
    log.record(0, "Q", "1", user="ann", queue="in", ctime=0)
    log.job("1", 0, 0, 5)
    log.job("2", 1, 1, 5, queue="inner")
    log.job("3", 2, 2, 5)
    site = Site(queues={"q": {}, "inner": {"from_route_only": "True"}})
    site.queues["in"] = {"queue_type": "Route", "route_destinations": "q,inner"}
    assert [job.queue for job in fit(log.read(), site).jobs] == ["in", "in", "q"]


def test_the_sites_zone_is_taken_if_the_log_agrees(log):
    log.offset = lambda when: 7200
    log.job("1", 0, 0, 5)
    zones = [fit(log.read(), Site(timezone=zone)).timezone for zone in ("Europe/Oslo", "UTC")]
    assert zones == ["Europe/Oslo", "Etc/GMT-2"]
