"""The skipping clock's keeper and library, on real hosts.

Times are the cluster's. It also runs at the machine's pace, so a wait that ends at its deadline is
late by at most the real time that the test took.
"""

import errno
import select
import signal
import time
from datetime import datetime, timedelta, timezone

import pytest

from ptl.lib.core import waiting
from ptl.utils.clusters import clock as skipping
from ptl.utils.clusters.base import Clock
from ptl.utils.clusters.clock import skipping_script
from ptl.utils.clusters.private.machine import address

HOUR = 3600
#: The ways of ``probe.c``, each with the error that it gives when time runs out.
SLEEPS = ["sleep", "usleep", "nanosleep", "clock_nanosleep"]
POLLS = ["select", "pselect", "poll", "ppoll", "epoll_wait", "epoll_pwait"]
SEMAPHORES = ["sem_timedwait", "sem_clockwait"]
CONDITIONS = ["cond_by_date", "cond_by_uptime", "cond_clockwait"]
WAYS = {
    **dict.fromkeys(SLEEPS + POLLS, 0),
    **dict.fromkeys(SEMAPHORES + CONDITIONS, errno.ETIMEDOUT),
    "sigtimedwait": errno.EAGAIN,
}


def took(lab, seconds, spare=0):
    """Equals a time from ``seconds`` on, up to the real time that has passed besides."""
    slack = (lab.real + spare) / 2
    return pytest.approx(seconds + slack, abs=slack)


def settle(lab):
    waiting.wait_until(lab.clock.rest, 60)


def asleep(lab, script, host=0):
    """Start a script that says something and then waits; return when it does."""
    process = lab.start(script, host)
    lab.hear(process)
    settle(lab)
    return process


def after_a_pause(lab, process):
    """Give the keeper time to jump wrongly; then let a script past ``input()``, and hear it."""
    time.sleep(0.05)
    process.stdin.write(b"\n")
    return lab.hear(process)


@pytest.mark.parametrize("way", WAYS)
def test_an_hour_is_skipped(lab, way):
    assert lab.run([lab.programs / "probe", way]) == [WAYS[way], took(lab, HOUR), 0]


@pytest.mark.parametrize("way", SLEEPS + POLLS)
def test_a_signal_ends_a_wait(lab, way):
    assert lab.run([lab.programs / "probe", way, "signal"]) == [errno.EINTR, took(lab, 60), 0]


@pytest.mark.parametrize("kind", ["Select", "Poll", "Epoll"])
def test_data_ends_a_wait(lab, kind):
    script = f"""
        import selectors
        selector = selectors.{kind}Selector()
        for name in ("silent", "written"):
            out, into = os.pipe()
            selector.register(out, selectors.EVENT_READ, name)
        forked(lambda: (time.sleep(60), os.write(into, b"!")))
        say([key.data for key, _ in selector.select(HOUR)])
    """
    assert lab.run(script) == [["written"], took(lab, 60)]


def test_threads(lab):
    script = """
        import threading
        woken, done = [], threading.Event()
        def wait(how, hours):
            how(hours * HOUR)
            woken.append((hours, time.monotonic() - start))
        waits = [(time.sleep, 3), (done.wait, 2), (time.sleep, 1), (done.wait, 9)]
        threads = [threading.Thread(target=wait, args=each) for each in waits]
        for thread in threads:
            thread.start()
        threads[0].join()
        time.sleep(HOUR)
        done.set()
        threads[3].join()
        say(woken)
    """
    woken, _ = lab.run(script)
    ends = [(1, 1), (2, 2), (3, 3), (9, 4)]
    assert woken == [(asked, took(lab, hours * HOUR)) for asked, hours in ends]


@pytest.mark.parametrize("child", ["time.sleep, HOUR", "os.execvp, 'sleep', ['sleep', '1h']"])
def test_fork_and_exec(lab, child):
    assert lab.run(f"say(os.waitpid(forked({child}), 0)[1])") == [0, took(lab, HOUR)]


def test_setuid_program(lab):
    script = f"""
        os.system("install -m 4755 -o 7 {lab.programs}/probe /usr/bin/probe")
        os.setuid(8)
        os.execve("/usr/bin/probe", ["probe", "sleep"], {{}})
    """
    assert lab.run(script) == [0, took(lab, HOUR), 7]


def test_alarm_ends_an_untimed_read(lab):
    script = """
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.alarm(HOUR)
        say(libc.read(os.pipe()[0], ctypes.create_string_buffer(1), 1))
    """
    assert lab.run(script) == [-1, took(lab, HOUR)]


def test_alarm_outlasts_exec(lab):
    script = """
        pid = forked(lambda: (signal.alarm(HOUR), os.execvp("sleep", ["sleep", "2h"])))
        say(os.waitpid(pid, 0)[1])
    """
    assert lab.run(script) == [signal.SIGALRM, took(lab, HOUR)]


def test_a_child_has_no_alarm(lab):
    script = """
        signal.signal(signal.SIGALRM, lambda *_: rung.append(True))
        rung = []
        signal.alarm(HOUR)
        def child():
            timer = signal.getitimer(signal.ITIMER_REAL)
            time.sleep(2 * HOUR)
            say(timer, rung)
        os.waitpid(forked(child), 0)
    """
    assert lab.run(script) == [(0, 0), [], took(lab, 2 * HOUR)]


def test_a_cancelled_alarm_tells_what_was_left(lab):
    script = """
        signal.alarm(3 * HOUR)
        time.sleep(HOUR)
        left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
        time.sleep(3 * HOUR)
        say(3 * HOUR - left)
    """
    assert lab.run(script) == [took(lab, HOUR), took(lab, 4 * HOUR)]


def test_a_repeating_alarm(lab):
    script = """
        rung = []
        signal.signal(signal.SIGALRM, lambda *_: rung.append(time.monotonic() - start))
        signal.setitimer(signal.ITIMER_REAL, HOUR, 2 * HOUR)
        time.sleep(6 * HOUR)
        say(rung)
    """
    rung, _ = lab.run(script)
    assert rung == [took(lab, hours * HOUR) for hours in (1, 3, 5)]


@pytest.mark.parametrize("wait", ["time.sleep", "held.wait", "signal.alarm"])
def test_a_killed_waiter_leaves_no_deadline(lab, wait):
    script = f"""
        import threading
        held = threading.Event()
        pid = forked(lambda: ({wait}(HOUR), signal.pause()))
        time.sleep(60)
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        say()
        input()
        time.sleep(60)
        say()
    """
    with lab.clock.running():
        assert after_a_pause(lab, asleep(lab, script)) == [took(lab, 120)]


@pytest.mark.parametrize("wait", ["time.sleep", "held.wait"])
def test_a_stopped_waiter_holds_nothing_up(lab, wait):
    script = f"""
        import threading
        held = threading.Event()
        pid = forked({wait}, HOUR)
        time.sleep(60)
        os.kill(pid, signal.SIGSTOP)
        time.sleep(2 * HOUR)
        os.kill(pid, signal.SIGCONT)
        say(os.waitpid(pid, 0)[1])
    """
    assert lab.run(script) == [0, took(lab, 60 + 2 * HOUR)]


def test_deadlines_end_in_order_across_hosts(lab):
    [origin, _] = lab.run("say(start)")
    script = """
        say()
        late = []
        for hours in {}:
            time.sleep({} + hours * HOUR - time.monotonic())
            late.append(time.monotonic() - {} - hours * HOUR)
        say(late)
    """
    plans = [(1, 4, 5), (2, 3, 6)]
    processes = [
        asleep(lab, script.format(plan, origin, origin), host) for host, plan in enumerate(plans)
    ]
    with lab.clock.running():
        assert [lab.hear(each)[0] for each in processes] == [[took(lab, 0)] * 3] * 2


def test_time_never_runs_backwards(lab):
    script = """
        clocks = [time.CLOCK_REALTIME, time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME]
        for step in (7, 11):
            forked(lambda: [time.sleep(step) for _ in range(HOUR // 6 // step)])
        readings = []
        for _ in range(60):
            readings += [list(map(time.clock_gettime_ns, clocks)) for _ in range(20)]
            time.sleep(10)
        say([list(each) == sorted(each) for each in zip(*readings)])
    """
    assert lab.run(script) == [[True] * 3, took(lab, 600)]


def test_all_clocks_but_the_processors_skip(lab):
    script = """
        libc.time.restype = ctypes.c_long
        def time_of_day():
            libc.gettimeofday(pair := (ctypes.c_long * 2)(), None)
            return pair[0]
        clocks = [time.time, lambda: libc.time(None), time_of_day, lambda: os.times().elapsed]
        clocks += [lambda: time.clock_gettime(time.CLOCK_BOOTTIME), time.process_time]
        before = [clock() for clock in clocks]
        time.sleep(HOUR)
        say([round((clock() - then) / HOUR) for clock, then in zip(clocks, before)])
    """
    assert lab.run(script)[0] == [1, 1, 1, 1, 1, 0]


def beside_a_sleeper(lab, work):
    """Check that no time is skipped during some work, and that an hour is once it is over."""
    script = f"""
        sleeper = forked(time.sleep, HOUR)
        {work}
        worked = time.monotonic() - start
        os.waitpid(sleeper, 0)
        say(worked)
    """
    assert lab.run(script) == [took(lab, 0), took(lab, HOUR)]


def test_nothing_is_skipped_while_a_process_works(lab):
    beside_a_sleeper(lab, "while time.process_time() < 0.15: pass")


def test_nothing_is_skipped_while_processes_come_and_go(lab):
    beside_a_sleeper(lab, "os.system('for each in $(seq 50); do /bin/true; done')")


@pytest.mark.parametrize("interval", [10**8, 0])
def test_nothing_is_skipped_while_a_kernel_timer_runs(lab, interval):
    work = f"""
        def wait():
            timer = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
            libc.timerfd_settime(timer, 0, (ctypes.c_long * 4)(0, {interval}, 0, 10**8), None)
            os.read(timer, 8)
        assert not os.waitpid(forked(wait), 0)[1]
    """
    beside_a_sleeper(lab, work)


def test_nothing_is_skipped_while_a_static_program_runs(lab, static_nap):
    beside_a_sleeper(lab, f"assert not os.system('{static_nap}')")


def test_nothing_is_skipped_while_messages_are_in_flight(lab):
    server = """
        import socket
        listener = socket.create_server(("", 7000))
        say()
        peer, _ = listener.accept()
        while peer.recv(2, socket.MSG_WAITALL):
            peer.send(b"!")
    """
    asleep(lab, server, host=1)
    # The second of two small writes is held back until the first is acknowledged.
    work = f"""
        import socket
        peer = socket.create_connection(("{address(1)}", 7000))
        for _ in range(200):
            peer.send(b"a"), peer.send(b"b")
            assert peer.recv(1) == b"!"
    """
    beside_a_sleeper(lab, work)


def test_nothing_is_skipped_without_a_lease(lab):
    script = """
        sleeper = forked(time.sleep, HOUR)
        say()
        input()
        say()
        os.waitpid(sleeper, 0)
        say()
    """
    with lab.clock.running():
        settle(lab)
    process = asleep(lab, script)
    assert after_a_pause(lab, process) == [took(lab, 0)]
    with lab.clock.running():
        assert lab.hear(process) == [took(lab, HOUR)]


def test_file_times_agree_with_the_clock(lab):
    script = """
        began = time.time()
        for name in "012":
            open(f"/tmp/{name}", "w").close()
            time.sleep(HOUR)
        ways = [os.stat, os.lstat, lambda path: os.fstat(os.open(path, os.O_RDONLY))]
        times = [[way(f"/tmp/{name}").st_mtime for name in "012"] for way in ways]
        times.append([os.stat(f"/tmp/{name}").st_ctime for name in "012"])
        times.append(map(float, os.popen("stat -c %.9Y /tmp/[012]")))
        say([[each - began for each in way] for way in times])
    """
    times, _ = lab.run(script)
    # The kernel dates files by its last tick.
    expected = [pytest.approx(hours * HOUR, abs=lab.real + 0.01) for hours in range(3)]
    assert times == [expected] * 5


def test_older_files_keep_their_times(lab):
    probe = lab.programs / "probe"
    script = f"time.sleep(HOUR); say(os.stat('{probe}').st_mtime_ns)"
    assert lab.run(script)[0] == probe.stat().st_mtime_ns


@pytest.mark.parametrize("setter", ["os.utime(path, (date, date))", "libc.utime(path, pair)"])
def test_given_dates_are_kept(lab, setter):
    script = f"""
        time.sleep(2 * HOUR)
        dates = [10**9, *(int(time.time()) + hours * HOUR for hours in (-1, 0, 24))]
        for date in dates:
            path, pair = b"/tmp/%d" % date, (ctypes.c_long * 2)(date, date)
            open(path, "w").close()
            {setter}
        time.sleep(HOUR)
        say(dates, [os.stat(f"/tmp/{{date}}")[7:9] for date in dates])
    """
    dates, found, _ = lab.run(script)
    assert found == [(date, date) for date in dates]


def test_proc_agrees_with_the_clock(lab):
    script = """
        began, pids = time.clock_gettime(time.CLOCK_BOOTTIME), []
        for _ in range(3):
            pids.append(forked(signal.pause))
            time.sleep(HOUR)
        ticks = [int(open(f"/proc/{pid}/stat").read().split()[21]) for pid in pids]
        uptime = float(open("/proc/uptime").read().split()[0])
        ages = [int(os.popen(f"ps -o etimes= -p {pid}").read()) for pid in pids]
        say([each / os.sysconf("SC_CLK_TCK") - began for each in ticks], uptime - began, ages)
    """
    starts, uptime, ages, _ = lab.run(script)
    assert [*starts, uptime] == pytest.approx([0, HOUR, 2 * HOUR, 3 * HOUR], abs=lab.real + 0.02)
    assert ages == pytest.approx([3 * HOUR, 2 * HOUR, HOUR], abs=lab.real + 1)


@pytest.mark.parametrize(("year", "day"), [(2007, 11), (2041, 10)])
def test_start_date_and_zone(make_lab, year, day):
    lab = make_lab(["one"], start=f"{year}-03-{day}T01:30:00", zone="America/New_York")
    script = """
        first = time.time()
        time.sleep(HOUR)
        open("/tmp/new", "w").close()
        boot = int(open("/proc/stat").read().split("btime")[1].split()[0])
        dates = [os.stat("/tmp/new").st_mtime, boot + time.clock_gettime(time.CLOCK_BOOTTIME)]
        say(first, time.strftime("%F %H %Z"), [each - time.time() for each in dates])
    """
    first, later, errors, _ = lab.run(script)
    assert first - datetime(year, 3, day, 6, 30, tzinfo=timezone.utc).timestamp() == took(lab, 0)
    assert later == f"{year}-03-{day} 03 EDT"
    assert errors == pytest.approx([0, 0], abs=lab.real + 2)


def test_jump_ends_what_falls_due_on_arrival(lab):
    passed = asleep(lab, "say(); time.sleep(HOUR); say()")
    beyond = asleep(lab, "say(); time.sleep(48 * HOUR); say()", host=1)
    lab.clock.jump(timedelta(days=1))
    assert lab.hear(passed) == [took(lab, 24 * HOUR)]
    with lab.clock.running():
        assert lab.hear(beyond) == [took(lab, 48 * HOUR)]


#: Gives a script the clock that a worker has.
IN_A_WORKER = """
        from ptl.lib.cluster.clock import SkippingClock
        from ptl.lib.core.waiting import give_time
        clock, start = SkippingClock(), time.monotonic()
"""


def test_jump_is_not_charged_to_the_callers_alarm(lab):
    script = f"""{IN_A_WORKER}
        signal.signal(signal.SIGALRM, lambda *_: say())
        signal.alarm(HOUR)
        clock.jump(24 * HOUR)
        signal.pause()
    """
    assert lab.run(script) == [took(lab, 25 * HOUR)]


@pytest.mark.parametrize("duration", [-1, float("nan"), timedelta(days=3651)])
def test_jump_refuses(lab, duration):
    with pytest.raises(ValueError, match="jumps ahead by 0 to 3650 days"):
        lab.clock.jump(duration)


def test_a_busy_cluster_is_not_at_rest(lab):
    process = lab.start("say()\nwhile True: pass")
    lab.hear(process)
    assert not lab.clock.rest()


def test_a_rest_comes_when_the_work_is_done(lab):
    script = f"""{IN_A_WORKER}
        forked(os.system, "for each in $(seq 20); do /bin/true; done; touch /tmp/done; sleep 1h")
        while not clock.rest():
            pass
        say(os.path.exists("/tmp/done"))
    """
    assert lab.hear(lab.start(script)) == [True, took(lab, 0)]


def test_a_wait_looks_soon_after_a_timer(lab):
    script = f"""{IN_A_WORKER}
        forked(lambda: (time.sleep(30), os.mkdir("/tmp/made"), time.sleep(HOUR)))
        say(give_time(lambda: os.path.exists("/tmp/made"), HOUR, clock.pauses()))
    """
    assert lab.run(script) == [True, took(lab, 30, spare=2)]


def test_a_wait_in_vain_ends_at_its_deadline(lab):
    script = f"""{IN_A_WORKER}
        forked(time.sleep, HOUR)
        say(give_time(lambda: False, 30, clock.pauses()))
    """
    assert lab.run(script) == [False, took(lab, 30)]


def test_no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PTL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", "no-such-cc")
    assert skipping.problem() == "there is no C compiler (no-such-cc): install gcc, or set CC"


def test_a_script_lets_the_clock_skip_until_it_ends(lab):
    """Nobody outside holds the clock, so it stops skipping with the script, despite a sleeper."""
    sleeper = lab.start("say(); time.sleep(2 * HOUR); say()")
    lab.hear(sleeper)
    script = skipping_script(Clock(skips=True), "sleep 3600; echo 1")
    assert lab.hear(lab.start(["bash", "-c", script])) == 1
    assert not select.select([sleeper.stdout], [], [], 0.2)[0]


def test_files_keep_their_dates_through_a_long_history(lab):
    """The jumps fill several of the stretches in which they are searched."""
    script = """
        import random, tempfile
        folder, made = tempfile.mkdtemp(), {}
        for number in range(400):
            before = time.time()
            open(path := f"{folder}/{number}", "w").close()
            made[path] = (before - 0.1, time.time() + 0.1)
            time.sleep(1000)
        paths = [*made, *random.Random(1).sample(list(made), len(made))]
        say([p for p in paths if not made[p][0] <= os.stat(p).st_mtime <= made[p][1]])
    """
    assert lab.run(script)[0] == []
