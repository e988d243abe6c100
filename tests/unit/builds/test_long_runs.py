"""What shows only once a real cluster has been in use for long."""

SUITE = """
    class TestA(PBSTestSuite):
        @timeout(3600)
        @requirements(skip_clock=True)
        def test_it(self):
            for _ in range(40):
                self.server.submit_many(Job(TEST_USER, {ATTR_h: None}), 12)
                self.server.cleanup_jobs()
                self.clock.jump(50)
"""


def test_connections_outlast_the_half_hour_for_which_the_server_trusts_them(installed, benchpress):
    out, results = benchpress(SUITE, "--clock", "skip")
    assert results["test_it"]["status"] == "PASS", out
