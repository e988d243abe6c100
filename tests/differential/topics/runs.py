"""What a job sees while it runs, how it ends, and which files it leaves."""

import itertools
import re

from ptl.lib.pbs_testlib import JOB, MATCH_RE

MOMS = 2
LEAST_COMPARED = 0.8
SHOWN = ("substate", "Exit_status", "Stageout_status", "run_count")
BOTH = "echo out; echo err >&2"
SURROUNDINGS = """\
env | grep -E '^(PBS_|OMP_|NCPUS|TMPDIR|ENVIRONMENT|USER|LOGNAME|SHELL|HOME|X=)' |
    grep -v ^PBS_CONF_FILE= | sed -E 's/(JOBCOOKIE)=.*/\\1/; s/^TMPDIR=.*pbs./TMPDIR=/' | sort
pwd; umask; whoami; id -gn; hostname; cat $PBS_NODEFILE; wc -c; ls -A $TMPDIR
"""
FILES = "find . -type f -not -path './.*' -printf '\\0%p %m\\n' -exec cat {} ';'"


def matrix():
    keeping = ["", "-k o", "-k e", "-k oe", "-k oed", "-k od -o sub/o", "-k oe -N named"]
    streams = itertools.product(keeping, ["", "-j oe", "-j eo"])
    options = [" ".join(each) for each in streams]
    options += ["-o sub", "-o sub/ -e sub/", "-o same -e same", "-o /dev/null", "-o missing/o"]
    options += ["-e missing/e", "-o missing/o -W stageout=sub/given@headnode:kept", "-k oed -R oe"]
    options += ["-R o", "-R oe", "-R e -k e", "-R o -j oe", "-W umask=022", "-W umask=0 -k o"]
    options += ["-J 1-2", "-J 1-2 -o o^array_index^", "-J 1-2 -k oe", "-J 1-2 -o sub", "-S /bin/sh"]
    options += ["-S /missing", "-o headnode:/home/pbsuser/far", "-k oed -o missing/o"]
    jobs = [[each, BOTH] for each in options]
    jobs += [["-R oe", f"{BOTH}; exit 3"], ["", "kill -9 $$"], ["", "exit 300"], ["", ""]]
    jobs += [["", "#!/missing\necho a"], ["", "#!/bin/cat\ntext"], ["-S /bin/cat", "text"]]
    jobs += [["", "sleep 99 & echo left"], ["-- /bin/echo a <b> c&d", ""], ["-- echo a", ""]]
    jobs += [["-W stageout=made@headnode:sub/kept", f"echo x >made; exit {n}"] for n in (0, 1)]
    jobs += [["-W stageout=absent@headnode:sub/kept", BOTH]]
    jobs += [["-W stagein=copy@headnode:sub/given", "cat copy"]]
    asked = [
        "",
        "-S /bin/sh",
        "-l select=2:ncpus=1:mpiprocs=2 -l place=scatter",
        "-l ncpus=2 -A a -N n -v X=1",
    ]
    asked += ["-l select=ncpus=2:mpiprocs=2", "-l select=ncpus=2:ompthreads=1", "-J 1-2"]
    asked += ["-l select=ncpus=0:mem=1mb", "-l select=ncpus=1:mpiprocs=0", "-W group_list=tstgrp01"]
    asked += ["-v PBS_JOBID=1,HOME=/,NCPUS=7,TMPDIR=/tmp", "-W umask=027"]
    jobs += [[each, SURROUNDINGS] for each in asked]
    return [jobs[first : first + 20] for first in range(0, len(jobs), 20)]


def run(side, options, script):
    empty = "rm -rf -- *; mkdir sub; echo given >sub/given; chmod 644 sub/given"
    side.run("pbsuser", ["bash", "-c", empty])
    done = side.raw("pbsuser", ["qsub", "-f", *options.split()], script)
    if done.rc:
        return done.err
    side.server.expect(JOB, {"job_state": (MATCH_RE, "F|H")}, id=done.out[0], extend="x")
    [status] = side.server.status(JOB, id=done.out[0], extend="x")
    files = side.run("pbsuser", ["bash", "-c", FILES])["out"]
    return {
        "status": {key: status.get(key) for key in SHOWN},
        "files": sorted(re.sub(r" +\d+ Killed", " PID Killed", files).split("\0")),
    }


def observe(side, case):
    side.run("root", ["qmgr", "-c", "set server job_history_enable=1"])
    side.run("root", ["qmgr", "-c", "set node @default resources_available.ncpus=2"])
    return {
        f"{options} <<{script[:30]}": side.probe(run, side, options, script)
        for options, script in case
    }
