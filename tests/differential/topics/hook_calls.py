"""Expressions that ``hook_probes`` evaluates in turn. ``do`` runs a statement.

A ``brief`` attempt leaves out a message that differs between versions of Python.
"""

CALLS = r"""
e.type, e.hook_name, e.hook_type, e.requestor, e.requestor_host, e.freq
[name for name in ("job", "job_o", "job_list", "vnode_list", "resv_list") if hasattr(e, name)]
e.alarm
e.user
e.resv
e.widgets
list(e.vnode_list)
e.vnode_list_fail
e.resv_list
list(e.job_list)
e is pbs.event(), s is pbs.server(), s.queue("workq") is s.queue("workq")
s.queue("workq") == s.queue("workq"), job.queue == s.queue("workq"), job.queue == "workq"
do("e.job = None")
do("e.type = 1")
do("e.widgets = 1")
do("e.vnode_list = {}")
e.reject(5)
e.reject(None)
e.reject(job.Job_Name)
e.reject(ValueError("x"))
job.widgets
job.job_name
getattr(job, "Walltime", "none")
job["Job_Name"]
s.widgets
s.queue("workq").widgets
s.vnode("headnode").widgets
pbs.widgets
pbs.LOG_INFO
pbs.ATTR_N
do("import pbs.v1")
do("from pbs import size, LOG_DEBUG")
pbs.PBSE_PERM
pbs.pbs_connect is None
job._stdout_file, job._msmom, job._rerun
job.queue.name
job.server.name
s.default_queue.name, s.default_queue.enabled
job.Job_Name.startswith("n")
attempt(lambda: "na" in job.Job_Name, brief=True)
job.Job_Name + "x"
job.Resource_List["widgets"]
job.Resource_List.widgets
job.Resource_List["WALLTIME"]
attempt(lambda: job.Resource_List[5], brief=True)
job.Resource_List["walltime"].duration_str
job.Resource_List["walltime"] + 1, "%s %d" % ((job.Resource_List["walltime"],) * 2)
repr(job.Resource_List["walltime"]), f"{job.Resource_List['walltime']}"
job.Resource_List["select"].split("+")
[name in job.Resource_List for name in ("ncpus", "pmem", "NCPUS", "widgets", "keys", "my_long")]
job.Resource_List.get("ncpus")
job.Resource_List.items()
attempt(list, job.Resource_List, brief=True)
len(job.Resource_List)
dict(job.Resource_List)["site"]
do("del job.Resource_List['site']")
do("job.Resource_List.site = 'y,z'")
str(job.Resource_List)
job.Variable_List["A"], job.Variable_List.get("C"), "B" in job.Variable_List
job.Variable_List["C"]
do("job.Variable_List['PBS_O_HOME'] = '/'")
do("job.Variable_List.update(C=5, D=None)")
do(r"job.Variable_List['E'] = 'a\\b,c\\,d'")
job.Variable_List
[(c.vnode_name, str(c.chunk_resources), c.chunk_resources.keys()) for c in job.exec_vnode.chunks]
[shown(c.chunk_resources[n]) for c in job.exec_vnode.chunks for n in ("ncpus", "mem", "vmem")]
do("job.exec_vnode.chunks[0].chunk_resources['ncpus'] = 5")
job.in_ms_mom(), job.in_ms_mom() == True, bool(job.in_ms_mom()), type(job.in_ms_mom())
job.is_checkpointed()
job.stdout_file(), job.stderr_file()
job.rerun()
job.delete()
job.release_nodes(keep_select="1:ncpus=1")
[str(j) for j in s.jobs()], [q.name for q in s.queues()], [v.name for v in s.vnodes()]
[j.id for j in s.queue("workq").jobs()], list(s.queue("side").jobs()), list(s.resvs())
len(s.jobs())
type(s.jobs())
[str(s.job(n)) for n in (next(s.jobs()).id, next(s.jobs()).id.split(".")[0], "9999999", "x")]
[str(s.queue(q).job(next(s.jobs()).id)) for q in ("workq", "side")]
s.job(str(int(next(s.jobs()).id.split(".")[0]) + 1)).job_state
s.job(5)
s.queue("nowhere"), s.vnode("nowhere"), s.resv("R1")
s.queue("")
s.queue("workq@headnode")
s.queue(job.queue)
s.queue(None)
s.vnode(None)
s.vnode("headnode").extract_state_strs(), s.vnode("headnode").extract_state_ints()
s.scheduler_restart_cycle()
pbs.vnode("new").name, pbs.vnode("new").state, pbs.vnode("new").resources_available.keys()
pbs.logmsg(pbs.LOG_DEBUG, "words"), pbs.logmsg(loglevel=pbs.EVENT_DEBUG4, message=b"bytes")
pbs.logmsg(3, "words")
pbs.logmsg(pbs.EVENT_DEBUG | pbs.EVENT_FORCE, "words")
pbs.logmsg("words")
pbs.logmsg("1", "words")
pbs.logmsg(pbs.LOG_DEBUG, 5)
pbs.logmsg(pbs.LOG_DEBUG, None)
pbs.logmsg(pbs.LOG_DEBUG, job.Job_Name)
pbs.logmsg(pbs.LOG_DEBUG, "a", "b")
pbs.logjobmsg(job.id, "words")
pbs.logjobmsg(job, "words")
pbs.logjobmsg("1", 5)
pbs.get_local_nodename(), pbs.get_local_host_name(), pbs.get_pbs_server_name()
pbs.get_python_daemon_name(), pbs.wordsize(), pbs.in_python_mode(), pbs.in_site_hook()
pbs.hook_config_filename, os.environ.get("PBS_HOOK_CONFIG_FILE")
pbs.pbs_conf, pbs.get_pbs_conf() == pbs.pbs_conf
pbs.size_to_kbytes(pbs.size("1gb")), pbs.size_to_kbytes(pbs.size(1)), pbs.size_to_kbytes("1gb")
pbs.to_bytes(pbs.size("1kw")), pbs.to_bytes("2MB"), pbs.to_bytes(5)
pbs.duration_to_secs("1:00")
pbs.size("1gb") - pbs.size("2gb")
pbs.size("x")
pbs.size(-1)
pbs.size(1.5)
pbs.size("1gb") + "1gb"
int(pbs.size("1gb"))
hash(pbs.size("1gb"))
bool(pbs.size(0)), pbs.size(pbs.size("1k")), max(pbs.size("1gb"), pbs.size("2mb"))
copy.deepcopy([pbs.size("1gb"), pbs.duration(5), pbs.select("1"), pbs.pbs_bool(1)])
json.dumps([job.Resource_List["walltime"], job.Resource_List["my_long"], job.Account_Name])
json.dumps(job.Job_Name)
pbs.duration("x")
pbs.hold_types("q")
pbs.select("1:ncpus")
pbs.acl("a@")
pbs.pbs_bool("perhaps")
pbs.vnode_state(pbs.ND_OFFLINE) + pbs.ND_DOWN - pbs.ND_OFFLINE
[pbs.select("3:ncpus=1+mem=1gb+2").increment_chunks(n) for n in (2, "1", "50%")]
pbs.select("3:ncpus=1+mem=1gb+2").increment_chunks({0: 1, 1: "10%", 2: 0})
pbs.select("2:ncpus=1").increment_chunks(1.5)
pbs.select("2:ncpus=1").increment_chunks(0)
isinstance(job.Job_Name, pbs.name), isinstance(job.Resource_List, pbs.pbs_resource)
[issubclass(getattr(pbs, n), AttributeError) for n in dir(pbs) if n.endswith("eError")]
__name__, os.getcwd(), os.getuid(), os.geteuid(), os.getgid(), os.getegid()
[name in os.environ for name in ("HOME", "USER", "LOGNAME", "LANG")]
socket.gethostname(), os.uname()[1], platform.node()
getpass.getuser()
pwd.getpwnam("pbsuser")[2:4], pwd.getpwnam("pbsuser").pw_dir
pwd.getpwuid(0).pw_name, os.path.expanduser("~pbsuser1")
pwd.getpwnam("nobody_at_all")
grp.getgrnam("tstgrp01").gr_gid, "pbsuser1" in grp.getgrnam("tstgrp01").gr_mem
[g.gr_name for g in grp.getgrall() if "pbsuser1" in g.gr_mem]
sorted(os.getgrouplist("pbsuser1", pwd.getpwnam("pbsuser1").pw_gid))
os.popen("id -un; hostname; command -v qstat").read()
os.path.exists("/etc/pbs.conf")
do("del job.Resource_List.site") or job.Resource_List["site"]
do("del job.Mail_Users") or job.Mail_Users
""".strip().splitlines()
