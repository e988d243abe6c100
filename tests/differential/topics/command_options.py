"""The options of ``qsub`` and ``qalter``, with right and wrong values."""

from differential.topics.command_probes import OTHER, USER, VALUES, words

_PATHS = ["out", "/tmp/out", "/tmp", "/tmp/", ".", "headnode:out", "headnode:/tmp/o", "headnode:"]
_PATHS += ["a b", " a", "a/b:c", "a_b:c", ":a", "", "é", "../o", "$HOME/o", "headnode-m1:/o"]
_DATES = ["210001021504", "210001021504.59", "210001021504.60", "210002300000", "9901010000"]
_DATES += ["210013010000", "210001320000", "210001012400", "210001010060", "196901010000", "123"]
_DATES += ["", "x", "210001021504.5", "210001021504."]
_BY_LETTER = {
    "a": _DATES,
    "A": ["acct", "a b", "a,b", "", "12", '"q"', "é"],
    "P": ["proj", "a b", "a,b", "", "a[1]", "a=b", "a|b", "_pbs_project_default"],
    "c": ["n", "s", "c", "w", "u", "c=5", "w=0", "c=", "c=x", "x", "", " n"],
    "e": _PATHS[:8],
    "o": _PATHS,
    "j": ["oe", "eo", "n", "o", "y", "", "OE"],
    "k": ["o", "e", "oe", "eo", "n", "oed", "d", "nd", "no", "oo", "oeoe", "nn", "x", ""],
    "m": ["a", "abe", "n", "nb", "j", "aj", "aa", "c", "", " b"],
    "M": [USER, f"{USER}@headnode,{OTHER}", "a, b", "a,", "a@", "@a", "a#b", "a b", "a,,b", ""],
    "N": ["job", "1st", "a.b+c-d_e", "-x", "a b", "a/b", "", "é", "n" * 230, "n" * 231],
    "p": ["5", "-1024", "1023", "1024", "-1025", "+3", "007", " 4", "1.5", "x", "", "-"],
    "r": ["y", "n", "Y", "yes", ""],
    "R": ["o", "e", "oe", "eo", "oeo", "n", ""],
    "S": ["/bin/sh", "sh", "/bin/sh@headnode,/bin/bash", "/bin/sh,/bin/bash", "/bin/sh,", ""],
    "u": [USER, OTHER, f"{USER}@headnode", f"{USER},{OTHER}", f"{OTHER}@headnode-m1", "no", ""],
}

_BUILT_IN = {"ncpus": "long", "mem": "size", "walltime": "duration", "arch": "string"}
_BUILT_IN |= {"software": "string", "vntype": "string_array", "accelerator": "boolean"}
_TYPED = _BUILT_IN | {f"{k}{kind}": kind for k in "jh" for kind in VALUES if kind != "duration"}
_IN_CHUNKS = [name for name in _TYPED if name[0] == "h" or name in ("ncpus", "mem", "arch")]
_EVERY_RESOURCE = words("""
    cput mem walltime soft_walltime min_walltime max_walltime ncpus naccelerators nodect arch
    nchunk vntype mpiprocs ompthreads cpupercent energy file pmem vmem pvmem nice pcput nodemask
    hpm ssinodes host vnode resc software site exec_vnode start_time pe_mask partition aoe eoe
    preempt_targets accelerator accelerator_model accelerator_memory accelerator_group pstate hbmem
    pgov pcap_node pcap_accelerator locked hlocked licence nosuch NCPUS Jlong HLONG
""")
_SELECTS = words("""
    1 2 0 2:ncpus=1+1:mem=1gb ncpus=2 ncpus=1+ncpus=2 1+1 1:ncpus=1+ +1 1: :ncpus=1 1:ncpus
    1::ncpus=1 1:ncpus=1:ncpus=2 1:ncpus=1:NCPUS=2 1ncpus=1 -1:ncpus=1 1.5:ncpus=1
    0:ncpus=1+1:ncpus=2 (ncpus=1) 3:mem=1mb+2:mem=1gb 2:mem=1500b 2:mem=1kw 100000:ncpus=1
    2:ncpus=2:mpiprocs=2:ompthreads=1 02:ncpus=1 1:ncpus=0 2:hfloat=0.25:hsize=1m:hlong=2
    1:host=headnode 1:ncpus=1:
""")
_PLACES = words("""
    free pack scatter vscatter excl shared exclhost scatter:excl excl:pack pack:scatter excl:shared
    PACK sideways pack: :pack group=host group=nosuch group=ncpus group= pack:pack scat
""")
_NODES = words("""
    1 2 0 1:ppn=2 2:ppn=1 1:ppn=0 2:ppn=2+1 1:ncpus=2 2:ppn=2:cpp=2 headnode headnode:ppn=2
    1:hboolean 1:nosuch 1#excl 1#shared 1:foo=2 1:ppn= -1 1+ 1:ppn=2,mem=1gb 3,mem=1gb 2,ncpus=4
    2,ncpus=3 2:ppn=2,ncpus=8 1,vmem=1gb 1,walltime=60 1,arch=linux 1,select=1 1,place=pack
    2:ppn=2,mpiprocs=1 2,mem=100 2,hlong=1 1,ncpus=0
""")
_LISTS = [
    *("ncpus=2,mem=1gb", "ncpus=1,ncpus=2", "ncpus=1,", ",ncpus=1", "ncpus", "=1", "", "ncpus = 2"),
    *("ncpus=1, mem=1gb", "ncpus=1 mem=1gb", "select=1,ncpus=1", "place=pack", "jstring", "a.b=1"),
    *("select=1,mem=1gb,ncpus=1", "select=1,walltime=5", "place=pack,ncpus=1", "select=", "1a=1"),
    *("select=1,select=2", "nosuch=1,ncpus=x", "host=a/b", "select=1:host=a/b", "ncpus=x,ncpus=1"),
]
RESOURCE_LISTS = [
    *(f"{name}={value}" for name, kind in _TYPED.items() for value in VALUES[kind]),
    *(f"select=2:{name}={value}" for name in _IN_CHUNKS for value in VALUES[_TYPED[name]]),
    *(f"{start}{name}=1" for name in _EVERY_RESOURCE for start in ("", "select=1:")),
    *(f"select={text}" for text in _SELECTS),
    *(f"select=1,place={text}" for text in ["", *_PLACES]),
    *(f"nodes={text}" for text in ["", *_NODES]),
    *_LISTS,
]

_EVERY_ATTRIBUTE = words("""
    Job_Name Job_Owner resources_used job_state resv queue server Account_Name Checkpoint ctime
    Error_Path exec_host exec_vnode Hold_Types Join_Path Keep_Files Mail_Points Mail_Users mtime
    no_stdio_sockets Output_Path Priority qtime Remove_Files Rerunable Resource_List schedselect
    stime obittime session_id Shell_Path_List jobdir substate User_List euser egroup hashname
    hop_count queue_rank queue_type sched_hint comment alt_id etime gridname accounting_id
    eligible_time accrue_type Stageout_status Exit_status Submit_arguments executable argument_list
    array array_id array_index array_indices_submitted estimated history_timestamp project
    run_version topjob topjob_ineligible release_nodes_on_stageout Submit_Host create_resv_from_job
    nosuch priority Variable_List Execution_Time
""")
_BY_NAME = {
    "depend": "afterok afterok: after:x sometime:1 on:1 afterok:9999999[1] afterok:9999999 a,",
    "group_list": "tstgrp01 tstgrp07 nosuch tstgrp01@headnode tstgrp01,tstgrp02",
    "stagein": "a@headnode:/b a@headnode:b,c@headnode:d a a@headnode a:b @headnode:b",
    "stageout": "a@headnode:/b a@headnode: a@:b",
    "sandbox": "HOME home PRIVATE O_WORKDIR other",
    "umask": "022 77 0 0777 8 999 12345 -1 x",
    "run_count": "0 3 21 -1 x",
    "block": "false FALSE no 1",
    "interactive": "false no",
    "tolerate_node_failures": "none all some",
    "release_nodes_on_stageout": "false true x",
    "max_run_subjobs": "2 0 -1 x",
}
_WORDS = ["", "umask", "=1", "umask=22,", "umask=22,run_count=1", " umask = 22 ", "umask='22'"]
_WORDS += ["Account_Name=a=b", 'Account_Name="a b"', "Account_Name=a,b", "Resource_List.ncpus=2"]
ATTRIBUTE_LISTS = [
    *(f"{name}={value}" for name in _EVERY_ATTRIBUTE for value in ("1", "x")),
    *(f"{name}={value}" for name, texts in _BY_NAME.items() for value in ["", *texts.split()]),
    *_WORDS,
]

#: Each option that both commands have, with each value.
OPTIONS = [
    *([f"-{letter}", value] for letter, values in _BY_LETTER.items() for value in values),
    *(["-l", text] for text in RESOURCE_LISTS),
    *(["-W", text] for text in ATTRIBUTE_LISTS),
]
#: Those that are right, so that several of them together are often right too.
ORDINARY = [
    *([f"-{letter}", values[0]] for letter, values in _BY_LETTER.items()),
    *(["-l", f"{name}={VALUES[kind][0]}"] for name, kind in _TYPED.items()),
    *(["-l", text] for text in ("select=2:ncpus=2", "place=scatter", "nodes=2:ppn=2", "ncpus=4")),
    *(["-W", text] for text in ("umask=027", "group_list=tstgrp02", "run_count=2")),
    *(["-N", "other"], ["-p", "-7"], ["-r", "n"], ["-l", "walltime=10"], ["-m", "abj"]),
]
