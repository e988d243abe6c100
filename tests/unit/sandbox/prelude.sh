# Shell functions that the transcripts use. They run as they are on PBS and in the sandbox.
. "${PBS_CONF_FILE:-/etc/pbs.conf}"

# status JOB: the job's full status, finished or not.
status() {
    qstat -fw "$1" 2>/dev/null || qstat -fxw "$1"
}

# attr JOB PREFIX...: the job's attributes whose names begin with a prefix.
attr() {
    job=$1
    shift
    status "$job" | grep -E "^    ($(echo "$*" | tr ' ' '|'))"
}

# await JOB TEXT: wait until the job's full status holds the text.
await() {
    local deadline=$((SECONDS + 40))
    while ((SECONDS < deadline)); do
        status "$1" | grep -qF "$2" && return
        sleep 0.1
    done
    echo "never saw: $2"
}

# retry JOB: start scheduling cycles until the job has finished or is held.
retry() {
    for _ in $(seq 100); do
        qstat -fx "$1" | grep -q "job_state = [FH]" && return
        qmgr -c "set server scheduling=true"
        sleep 0.2
    done
}

# place OPTION...: submit a job and show what the scheduler made of it. Delete it unless it runs.
place() {
    job=$(qsub "$@" -- /bin/sleep 500)
    await "$job" "comment = "
    qstat -fw "$job" | grep -E "^    (comment|exec_host)"
    qstat -f "$job" | grep -q "job_state = R" || qdel "$job"
}

# hook NAME EVENTS: make a hook from standard input.
hook() {
    qmgr -c "create hook $1 event='$2'"
    qmgr -c "import hook $1 application/x-python default -"
    case $2 in exec*) until [ -e "$PBS_HOME/mom_priv/hooks/$1.PY" ]; do sleep 0.2; done ;; esac
}

# records NUMBER: the job's accounting records.
records() {
    grep -h ";$1\.[a-z]*;" "$PBS_HOME"/server_priv/accounting/* | cut -d';' -f2-
}

# logged FOLDER PATTERN: the matching lines of a daemon's log.
logged() {
    grep -h "$2" "$PBS_HOME/$1"/* | cut -d';' -f2-
}
