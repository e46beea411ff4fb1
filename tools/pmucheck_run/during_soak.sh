#!/bin/sh
# Stands in for QEMU, and disturbs its guest once that is soaking. It also runs in kvm-on-model's host.
#
#     during_soak.sh live|file QEMU-COMMAND... -- [ARGUMENT...]    migrates it to a second QEMU
#     during_soak.sh 'perf ARGUMENT...' QEMU-COMMAND... -- [ARGUMENT...]
#
# The arguments after -- are only for the QEMU in which the guest ends.

action=$1
shift
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
trap 'wait; exit 143' TERM
commands=$work/monitor.in events=$work/monitor.out
mkfifo "$commands" "$events"
exec 5<&0

# The payload announces the soak before it has armed everything.
ARMING_SECONDS=1
# The guest stands still for this long, so that its clock is sure to show it.
PAUSE_SECONDS=2

# first_qemu|last_qemu WORDS... turns into QEMU. The words after a second -- are this script's own.
first_qemu() {
    marks=
    for word; do
        shift
        [ "$word" != -- ] || marks=$marks+
        [ "$word" = -- ] || [ "$marks" = + ] || set -- "$@" "$word"
    done
    exec "$@"
}

last_qemu() {
    for word; do
        shift
        [ "$word" = -- ] || set -- "$@" "$word"
    done
    exec "$@" <&5
}

send() {
    echo "{\"execute\": \"$1\", \"arguments\": {$2}}" >&3
}

# Reads the first QEMU's report and its monitor's events, until it ends. Sets $outcome.
follow_migration() {
    send qmp_capabilities
    send migrate-set-capabilities '"capabilities": [{"capability": "events", "state": true},
        {"capability": "pause-before-switchover", "state": true}]'
    send migrate-set-parameters '"max-bandwidth": 1099511627776'
    while read -r line; do
        case $line in
        *'# note: soaking'*)
            outcome="the soak ended before the migration did; give soak= more time"
            sleep $ARMING_SECONDS
            while [ "$action" = live ] && [ ! -S "$work/socket" ] && kill -0 "$last" 2>/dev/null; do sleep 1; done
            send migrate "\"uri\": \"$1\""
            ;;
        *'"status": "pre-switchover"'*)
            sleep $PAUSE_SECONDS
            send migrate-continue '"state": "pre-switchover"'
            ;;
        *'"status": "completed"'*)
            outcome=migrated
            send quit
            ;;
        *'"status": "failed"'* | *'{"error": '*)
            outcome="the migration failed: $line"
            send quit
            ;;
        esac
    done
}

migrate() {
    if [ "$action" = live ]; then
        uri=unix:$work/socket
        last_qemu "$@" -set chardev.report.append=on -incoming "$uri" &
        last=$!
    else
        uri="exec:cat >'$work/state'"
    fi
    exec 3<>"$commands"
    first_qemu "$@" -- -set "chardev.report.logfile=$events" -chardev pipe,id=source \
        -set "chardev.source.path=$work/monitor" -mon chardev=source,mode=control 4>"$events" &
    first=$!
    outcome=
    follow_migration "$uri" <"$events"
    wait "$first"
    status=$?
    if [ "$outcome" != migrated ]; then
        [ "$action" = file ] || { kill "$last" && wait "$last"; } 2>/dev/null
        [ -n "$outcome" ] || return $status
        echo "$outcome" >&2
        return 1
    fi
    if [ "$action" = file ]; then
        last_qemu "$@" -set chardev.report.append=on -incoming "exec:cat '$work/state'" &
        last=$!
    fi
    echo "pmucheck: migrated" >&2
    wait "$last"
}

profile() {
    last_qemu "$@" -set "chardev.report.logfile=$events" 4>"$events" &
    last=$!
    if grep -q '# note: soaking' "$events"; then
        sleep $ARMING_SECONDS
        if ! (cd "$work" && eval "$action" </dev/null >&2); then
            kill "$last" && wait "$last"
            echo "perf failed" >&2
            return 1
        fi
        echo "pmucheck: perf has ended" >&2
    fi
    wait "$last"
}

case $action in
live | file) migrate "$@" ;;
*) profile "$@" ;;
esac
