"""The words that PBS was seen to log, but for those that begin another."""

PBS_WORDS = """
 abort accelerator accepted access accounting acks action active added adding address admin aipful
 akyg alarm allhooks allocated allowed alps already altair amount and any apr arch are args
 arguments assigned atom attach attributes authentication authorized aux available azvx baa bash
 been begin being bin bits bqokjt buckets buffer build but cached callback called cantstat catch
 caught ccf cfqs cgroups changed checkpoint checksums child classes closed code command comment
 communication compiled compiling completed complex compr configured connected connecting
 connections considering content control cookie copyhookfile could count cpupercent cputime cray
 created creating cucap currently cvzyb cycle daemon database dataservice date dbe dbg debug decr
 default delay deleted deleting deletion delhookfile deljob denied dependency deprecated dequeuing
 destinations dfpiu die disabled discarded disconnected dkkjaq done down dpmo dqu dtp dynload dza
 eac ead echu ecwsra edb egroup ekpiu employing enabled encoding encountered encrypt end enough
 enqueuing entered entity entry enum environment eof epilogue epoch equivalence error eth euser
 evaluating evaluation event exceeded exception exechost execjob execution execve execvnode exist
 exiting exported express ezique fae failed failure fairshare false fdsv figure files filter
 finished flags floating foo forced formula found free freq from fzipvo gbt gcc generic get gixpys
 gjgnz glxe got gou gpr gqzi gxu had handler hashname have hbmem headnode hello hge high history
 holds home hookfilestpp hooks hop hostname hosts hpcpa hup hwloc hyperthreading ibp ikp implicitly
 import incoming increased inform initialization initialize initializing inner input insufficient
 interactive interface internal interpreter interrupting interval into inventory ipv iqr irznqq
 items jcqedf jgevwe jobdir jobobit jobs jobuser joinjob josqli jsdl jvggc jvtko kdixtr keep
 keyboardinterrupt killer kvs label lang last launch layer lducbv leaf leaving len lib licenses
 limit linux list lmei lmwk load localhost logname logs long mach mail main malloc max may mconn
 mdwhk memory message method mgr min mode modified modifyjob modtime module momhop moved mqia msg
 msmom mtime mvz naccelerators names ncpus net never ngditn nil njmuxu nodes nomem nonsense nonzero
 noroute not now nprocs nrrpod ntyior ntype null number nvvoy nxyh obits objects oeunoz offline ojuu
 one oom opbkix opened operators order ossixb other output over owner pack parse path paxns pbsd
 pbsroot pbsuser pcpus perf periodic permission pfnx pid pjqbeb pkt place plain please plf points
 poll populate ports postsuspend power preempted preempting preemption prematurely preresume
 primetime print priority priv processed processes processing profile project prologue protect ptr
 python qczqb qinkpl qmgr qpo qrun queued queuejob quick ran ready received recommended reconfigure
 reconfiguring recovered recv registered registering rejected rejects related released renamed
 replies replyhello reported reporting reports requested requeued requiring rerunable rescdef resend
 reservation reset resize resourcedef resources resresv restarting restore resulted resume resvport
 ret root router rply rtuk runas runjob running sample satisfy sbin sbjvj sbrk schedselect scheduler
 scheduling score scratch script sdtoik security sending sent sequence serverhop session sets
 setting setup sfsbls shared sharing shell shutdown shutting sid sigcont sigkill signaled simulation
 site size skipped skipping socket sort spool staged started starting startup state status stderr
 stdin stdout stime stopping stream string subchunk submit substate succeeded successfully sum
 supported suspend suspension svrattrl swdeki sync system tasks terminated termjob tfd the thrd
 thread threshold throughput tid time tiq tmp topology tpp transport true try tstgrp txt types
 tzpnsw udjfum udvkok uivp unable uname unauthorized under unset uos updated updates updating upon
 urarls usages used user using usr utf uumuvf valid valueerror variable version vmap vmem vmkpfv
 vnodemap vnodes vqlp vqu vua wait walltime warning weil which while whose will without workdir
 workq write xfffffffffffafeff xfffffffffffefffd xfffffffffffffbfd xfffffffffffffedd
 xffffffffffffffaf xffffffffffffffef xhzd xml xqwt xygewa xzflod ylo yqp zero zfv zip zwou
"""
