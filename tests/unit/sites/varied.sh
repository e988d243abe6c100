# Run as root on a private cluster with two MoMs: makes a varied site, and takes its snapshots.
set -e
home=/var/spool/pbs
groupadd physics; groupadd chem; groupadd gpuusers
useradd -m -g physics -G gpuusers alice; useradd -m -g chem bob; useradd -m -g chem -G physics carol
cat >/tmp/defaults.py <<'X'
import json, pbs
job = pbs.event().job
if job.Resource_List["walltime"] is None:
    job.Resource_List["walltime"] = pbs.duration(json.load(open(pbs.hook_config_filename))["usual"])
X
echo '{"usual": "01:23:00"}' >/tmp/defaults.json
printf 'import pbs\npbs.logmsg(pbs.LOG_DEBUG, "a job begins")\n' >/tmp/begin.py
qmgr -a <<'X'
create resource ngpus type=long,flag=nh
create resource model type=string,flag=h
create resource switch type=string_array,flag=h
create resource scratch type=size,flag=nh
create resource matlab type=long,flag=q
set server resources_available.matlab=4, job_history_enable=true, backfill_depth=2
create resource hidden type=long,flag=i
set server resources_default.hidden=3
set server managers=alice@*, operators=bob@ptl01, eligible_time_enable=true
set server job_sort_formula="ncpus * 2 + eligible_time"
set server node_group_enable=true, node_group_key=switch
set server max_run="[u:PBS_GENERIC=5],[u:bob=2]"
set server max_run_res.ncpus="[g:chem=12],[p:fusion=16]"
set server comment="ask alice; it's room #12, at the end"
create queue gpu queue_type=e,enabled=t,started=t,priority=100,acl_group_enable=t,acl_groups=gpuusers
set queue gpu resources_max.walltime=12:00:00, default_chunk.ngpus=1
set queue gpu max_queued="[u:PBS_GENERIC=10]"
create queue express queue_type=e,enabled=t,started=t,priority=200,acl_user_enable=t
set queue express acl_users="alice,-bob,carol@ptl01"
create queue route queue_type=r,route_destinations="gpu,workq"
set queue route enabled=t,started=t
set server default_queue=route
create queue side queue_type=e,enabled=t,started=t,partition=P1
create hook defaults event=queuejob,order=5,alarm=10
import hook defaults application/x-python default /tmp/defaults.py
import hook defaults application/x-config default /tmp/defaults.json
create hook begin event=execjob_begin
import hook begin application/x-python default /tmp/begin.py
set sched preempt_order=R
create sched second partition=P1,sched_host=ptl01
set node ptl02 partition=P1,priority=7,resources_available.ncpus=6
X
{
    echo '$configversion 2'
    printf 'ptl01: resources_available.%s = 0\n' ncpus mem
    for i in 0 1 2 3; do
        printf "numa[$i]: resources_available.%s\n" ncpus=4 mem=8gb switch=sw$((i / 2)),top host=big$((i / 2))
    done
    printf 'numa[3]: %s\n' resources_available.{ngpus=2,model=a100,scratch=1tb} sharing=force_excl
    printf 'spare: %s\n' resources_available.{ncpus=2,host=spare} sharing=default_exclhost
} >/tmp/vnodes
pbs_mom -s insert vnodes /tmp/vnodes
kill -HUP "$(cat $home/mom_priv/mom.lock)"
until pbsnodes -av | grep -qx spare; do sleep 0.2; done
qmgr -c 'set node spare state=offline,comment="bad fan"'
qmgr -c 'set node numa[2] resources_available.scratch=@numa[3]'

cd $home/sched_priv
printf '%s\n' 'phys 10 root 60' 'alice 11 phys 10' 'chemistry 20 root 40' 'bob 21 chemistry 10' >>resource_group
sed -i 's/^fair_share:.*/fair_share: true ALL/; s/^resources: "/&ngpus, model, switch, matlab, scratch, /' sched_config
printf 'YEAR %s\nweekday 0600 1730\nsaturday none all\nsunday none all\n359 Dec 25 Christmas\n' "$(date +%Y)" >holidays
echo '01/01/2090 08:00 01/01/2090 09:00' >>dedicated_time
pbsfs -s alice 5000; pbsfs -s bob 100
kill -HUP "$(cat sched.lock)"
cp -a . ../sched_priv_second; mkdir ../sched_logs_second; rm ../sched_priv_second/sched.lock
sed -i 's/^strict_ordering:.*/strict_ordering: true ALL/' ../sched_priv_second/sched_config
pbs_sched -I second; qmgr -c 'set sched second scheduling=true'
cd - >/dev/null

as() { runuser -u "$1" -- env -C / PBS_TZID=Europe/Paris "${@:2}"; }
# The first takes the nodes that the scheduler likes best, so that the others are not on those.
filler=$(as bob pbs_rsub -I 30 -R "$(date -d '+2 days' +%Y%m%d0900)" -D 2:00:00 -l select=1:ncpus=4:vnode=numa[0])
as alice pbs_rsub -I 30 -N demo -R "$(date -d '+2 days' +%Y%m%d0900)" -D 2:00:00 -l select=1:ncpus=4 -U alice,bob
as carol env TZ=Europe/Paris pbs_rsub -I 30 -R "$(date -d '+3 days' +%Y%m%d1400)" -D 1:00:00 \
    -r 'FREQ=DAILY;COUNT=3' -l select=1:ncpus=2 -l matlab=1 -G chem
pbs_rdel "${filler%% *}"
first=$(as alice qsub -q workq -N ran -l select=1:ncpus=3:vnode=numa[1] -- /bin/sleep 999)
as carol qsub -q workq -N after -W depend=afterok:"$first" -- /bin/sleep 1
as bob qsub -q workq -N held -h -J 1-3 -- /bin/sleep 1
until qstat -f "$first" | grep -q 'job_state = R'; do sleep 0.2; done
mkdir plain obfuscated
pbs_snapshot -o plain
pbs_snapshot -o obfuscated --obfuscate --map /tmp/map
