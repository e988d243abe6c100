"""The words that PBS was seen to log, and some of any program's errors. None begins another."""

PBS_WORDS = """
 abc abort accelerator accepted access accounting acks action active added adding address admin
 alarm aliases allhooks allocated allowed alps already altair amount and any apr arch are args
 arguments assigned atom attach attempt attributes authentication authorized aux available bad base
 bash been before begin being bin bits buckets build builtins but cached called cannot cantstat
 catch caught cgroups changed checkpoint checksums child classes closed codecs collections command
 comment communication compiled compiling completed complex compr configured connected connecting
 connections considering content control cookie copy could count cpupercent cput cray created
 creating currently cycle daemon database dataservice date debug default delay deleted deleting
 deletion deljob denied dependency deprecated dequeuing destinations die disabled discarded
 disconnected done down dynload egroup employing enabled encodings encountered encrypt end enough
 enqueuing entry enum environment eof epilogue epoch equivalence error eth euser evaluating
 evaluation event exceeded exception exechost execjob execution execve execvnode exist exited
 exiting export express external failed failure fairshare false fatal figure files filter finished
 flags floating foo forced formula found free freq from frozen gcc genericpath got had handler
 hashname have hbmem headnode hello high history holds home hookfile hooks hop hostname hosts hpcpa
 hup hyperthreading ifl illegal implicitly importlib incoming increased inform initialization
 initialize initializing inner insufficient interactive interface internal interpreter interrupting
 interval into invalid inventory ipv isonly items jobdir jobobit jobs jobuser joinjob jsdl keep
 keyboardinterrupt killed killer lang last launch layer leaf leaving len lib licenses limit linux
 list localhost logname logs long mach mail main marshal math max may memory message method mgr min
 missing mode modified modifyjob modtime modules momhop moved msg msmom mtime naccelerators names
 ncpus net never nodes nomem nonzero noroute not now nprocs ntype null number obits objects offline
 old one oom opened operators order other output over owner pack parse path pbsuser pcpus periodic
 permission pid pkt place plain please pmi pmom points poll populate ports posixpath postsuspend
 power preempted preempting preemption prematurely preresume primetime print priority priv processed
 processes processing project prologue protect python qrun queued queuejob quick ran ready reason
 received recommended reconfigure reconfiguring recovered recv refused registered registering
 rejected rejects related released renamed replies replyhello reported reporting reports requested
 requeued requeueing requiring rerunable rescdef resend reservation reset resize resourcedef
 resources resresv restarting restore resulted resume resvport root router rply runas runjob running
 runtime same satisfy sbin schedselect scheduler scheduling score scratch script secs security
 sending sent sequence serverhop session sets setting setup shared sharing shell shutdown shutting
 sid sigcont sigkill signaled simulation site size skipped skipping socket sort spool staged started
 starting startup state status stderr stdin stdout stime stopping stream string subchunk submit
 substate succeeded successfully supported suspend suspension svrattrl swig system tasks terminated
 termjob tfd tfind the thrd thread threshold throughput timeout tmp tpp transport true try tstgrp
 txt types unable unauthorized under unknown unset uos updated updates updating upon usage used user
 using usr utf utils valid valueerror variable version vmap vmem vnodemap vnodes wait walltime
 warnings weakref which while will without workdir workq write zero zipimport
"""
