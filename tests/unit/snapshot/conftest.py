"""A small snapshot, in the words of PBS 23.06, with names that a test chooses."""

import base64
import gzip
import io
import json
import struct
import tarfile

import pytest

NAMES = {
    "user": "zqalice",
    "other": "zqbob",
    "group": "zqphysics",
    "project": "zqfusion",
    "account": "zqgrant",
    "job": "zqplasma",
    "server": "zqhead",
    "host": "zqnode",
    "queue": "zqlab",
    "resource": "zqlicence",
}
#: These are nowhere but in free text, or in a hook.
STRAYS = ("zqmallory", "zqsecret", "zqdomain", "203.0.113.9", "2001:db8::7", "zqcomment")

SCRIPT = """import pbs, json
# by {user}
'''zqcomment'''
e = pbs.event()
zqmallory_list = json.load(open(pbs.hook_config_filename))["banned"]
if e.requestor in zqmallory_list or e.requestor_host == "203.0.113.9":
    e.reject("%s is banned, ask zqcomment" % e.requestor)
{padding}e.accept()
"""
CONFIG = '{{"banned": ["zqmallory"], "from": "2001:db8::7"}}'
JOB = """Job Id: 7.{server}.zqdomain.org
    Job_Name = {job}
    Job_Owner = {user}@{server}.zqdomain.org
    resources_used.walltime = 00:10:00
    resources_used.{resource} = {{"who": "{user}"}}
    job_state = R
    queue = {queue}
    Account_Name = {account}
    depend = beforeok:8.{server}.zqdomain.org@{server}.zqdomain.org
    Error_Path = {server}:/home/{user}/{job}.e7
    exec_host = {host}/0*2
    exec_vnode = ({host}[0]:ncpus=2:mem=1048576kb)
    Resource_List.ncpus = 2
    Resource_List.select = 1:ncpus=2:mem=1gb:host={host}
    Resource_List.{resource} = 3
    stime = Thu Dec 31 03:03:26 2026
    Variable_List = PBS_O_HOME=/home/{user},TOKEN=zqsec
\tret,NOTE=two
lines by zqcomment
    euser = {user}
    egroup = {group}
    project = {project}
    zqcomment_of_pro = zqsecret

"""
RECORD = (
    '12/31/2026 03:03:20;E;6.{server}.zqdomain.org;user={other} group={group} account="{account}" '
    "project={project} jobname={job} queue={queue} ctime=1798686198 start=1798686198 "
    "exec_host={host}/0*2 exec_vnode=({host}[0]:ncpus=2) Resource_List.ncpus=2 "
    "Resource_List.select=1:ncpus=2 end=1798686200 Exit_status=0 resources_used.ncpus=2 "
    "resources_used.{resource}=run by zqcomment run_count=1\n"
    "12/31/2026 03:03:21;D;5.{server};requestor={user}@203.0.113.9\n"
    "12/31/2026 03:03:22;A;4.{server};Job deleted as result of dependency on job 5.{server}\n"
    "12/31/2026 03:03:23;A;3.{server};zqcomment said so\n"
)
FILES = {
    "ctime": "1798686211.7",
    "pbs.conf": "PBS_SERVER={server}.zqdomain.org\nPBS_EXEC=/zqsecret/pbs\n"
    "PBS_HOME=/var/spool/pbs\nPBS_LEAF_ROUTERS=203.0.113.9:17001\nzqcomment=1\n",
    "pbs_snapshot.log": "{user}",
    "{user}-notes.txt": "{user}",
    "site.json": '{{"version": 1, "timezone": "Europe/Paris", "utc_offset": 3600, '
    '"users": {{"{user}": ["{group}"], "{other}": ["{group}"]}}}}',
    "server/qstat_Bf.out": "Server: {server}.zqdomain.org\n    server_state = Active\n"
    "    max_run = [u:PBS_GENERIC=5]\n    max_run = [u:{user}=2]\n"
    "    max_run_res.{resource} = [p:{project}=9]\n    managers = {user}@*.zqdomain.org\n"
    "    acl_hosts = 2001:db8::7,-203.0.113.9\n    default_queue = {queue}\n"
    "    comment = ask zqcomment\n    job_sort_formula = 2*ncpus-{resource}\n"
    "    default_qsub_arguments = -P {project} -l walltime=01:00:00\n\n",
    "server/qstat_Qf.out": "Queue: {queue}\n    queue_type = Execution\n"
    "    acl_groups = {group}\n\nQueue: ded_zqsecret\n    queue_type = Execution\n\n",
    "server/qmgr_ps.out": "# Create and define queue {queue}\ncreate resource {resource}\n"
    "set resource {resource} type = long\ncreate queue {queue}\n"
    "set queue {queue} queue_type = Execution\nset queue {queue} acl_users = {user}\n"
    "set queue {queue} acl_users += -{other}@{host}\nset server max_run = [g:{group}=4]\n"
    'set server comment = "ask\nzqcomment"\nset server default_queue = {queue}\n',
    "server/qstat_Q.out": "{queue} 0 1 yes",
    "server_priv/resourcedef": "{resource} type=long flag=q\n",
    "server_priv/accounting/20261231": RECORD,
    "server_priv/hooks/zqsecret.HK": "hook_name=zqsecret\nevent=queuejob\n",
    "server_priv/hooks/zqsecret.PY": SCRIPT,
    "server_priv/hooks/zqsecret.CF": CONFIG,
    "server_priv/topology/{host}": "{host}",
    "server_logs/20261231": "{user}@{host}",
    "job/qstat_f.out": JOB,
    "job/qstat_f_F_dsv.out": "Job Id: 7.{server}|Job_Name={job}|comment=a\\|zqcomment|Priority=0\n",
    "job/qstat_f_F_json.out": '{{"pbs_server": "{server}", "Jobs": {{"7.{server}": {{'
    '"project": "{project}", "Resource_List": {{"{resource}": 3}}, '
    '"Variable_List": {{"zqsecret": "zqsecret"}}}}}}}}',
    "node/pbsnodes_va.out": "{host}[0]\n     Mom = {host}.zqdomain.org\n     state = job-busy\n"
    "     jobs = 7.{server}.zqdomain.org/0, 7.{server}.zqdomain.org/1\n"
    "     resources_available.host = {host}\n     resources_available.ncpus = 2\n"
    "     resources_available.site = {group}\n     queue = {queue}\n\n",
    "reservation/pbs_rstat_f.out": "Resv ID: S8.{server}\nReserve_Name = {job}\nqueue = S8\n"
    "Authorized_Groups = {group}\nreserve_rrule = FREQ=DAILY;COUNT=3\n"
    "Variable_List = PBS_O_LOGNAME={user},PBS_TZID=Europe/Paris\n\n",
    "mom_priv/config": "$clienthost {server}\n$usecp *.zqdomain.org:/home/{user} /home/{user}\n",
    "mom_priv/config.d/{host}": "$configversion 2\n{host}[0]: resources_available.ncpus = 2\n",
    "mom_priv/jobs/7.{server}.JB": "\0\0{user}\0",
    "sched_priv/sched_config": '# zqcomment\nresources: "ncpus, {resource}"\nfair_share: true ALL\n'
    'server_dyn_res: "{resource} !/home/{user}/count"\n',
    "sched_priv/resource_group": "{group} 10 root 60 # zqcomment\n{user} 11 {group} 10\n",
    "sched_priv/holidays": "YEAR 2026\nweekday 0600 1730\n359 Dec 25 zqcomment's day\n",
    "sched_priv/dedicated_time": "01/05/2027 08:00 01/05/2027 12:00 zqcomment\n",
    "system/etc_hosts": "203.0.113.9 {host}",
}


def _printed_hook(files):
    lines = ["create hook zqsecret", "set hook zqsecret event = queuejob"]
    for suffix, kind in (("PY", "python"), ("CF", "config")):
        data = files[f"server_priv/hooks/zqsecret.{suffix}"]
        pieces = (base64.b64encode(data[at : at + 512]).decode() for at in range(0, len(data), 512))
        lines += [f"import hook zqsecret application/x-{kind} base64 -", *pieces, ""]
    return "\n".join([*lines, ""]).encode()


def _archive(files, owner):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{owner}/{name}")
            member.size, member.uname = len(data), owner
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def planted():
    """The names in ``snapshot``, unless a test gives others, and the stray ones."""
    return NAMES, STRAYS


@pytest.fixture
def snapshot(tmp_path):
    """A function that writes the snapshot as an archive, and returns its path."""

    def write(changes=None, **chosen):
        names = NAMES | chosen | {"padding": "pbs.logmsg(pbs.LOG_DEBUG, '')\n" * 20}
        files = {k.format(**names): v.format(**names).encode() for k, v in FILES.items()}
        files["hook/qmgr_ph_default.out"] = _printed_hook(files)
        # What follows the end of a name, or lies between fields, is whatever was in memory.
        files["sched_priv/usage"] = struct.pack(
            "<16sdq56sd", b"PBS_MAG!\0zqsecre", 2, 99, names["user"].encode() + b"\0zqsecret", 5e3
        )
        day = files["server_priv/accounting/20261231"]
        files["server_priv/accounting/20261230.gz"] = gzip.compress(day)
        inner = {name: files[name] for name in ("pbs.conf", "mom_priv/config", "system/etc_hosts")}
        files[f"{names['host']}_snapshot.tgz"] = _archive(inner, names["user"])
        files |= {name: text.encode() for name, text in (changes or {}).items()}
        assert json.loads(files["site.json"])
        path = tmp_path / f"{names['user']}.tgz"
        path.write_bytes(_archive(files, names["user"]))
        return path

    return write
