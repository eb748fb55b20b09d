"""The service manager, the journal, cron, and the programs that list processes and sockets."""

from approvals.classifier.relays.tables.common import (
    credential,
    destroy,
    help_of,
    read,
    write,
)
from core.config.relays import RelaySettings

_UNIT = r"[^/]*"  # A path would be a unit file that the agent wrote.
_PLAIN_PROPERTIES = r"(?!.*(?i:environ|credential))\w[\w,]*"
_FIELD = (
    "(?:pid|ppid|pgid|pgrp|sid|tid|user|euser|ruser|uid|gid|group|comm|ucmd|cmd|command|args|%cpu"
    "|%mem|pcpu|pmem|rss|rssize|vsz|vsize|size|sz|stat|state|s|etime|etimes|time|cputime|start"
    r"|stime|lstart|start_time|tty|ni|nice|pri|psr|nlwp|thcount|wchan|unit|cgroup)(?::\d+)?"
)
_FIELDS = f"{_FIELD}=?(?:,{_FIELD}=?)*"
_PIDS = r"(?:\d+(?:[,\xa0]\d+)*|\$[^ ]+)"  # In a line's text, a variable stands for them.
_PS_LONG = rf"(?: --sort[= ][-+]?{_FIELD}(?:,[-+]?{_FIELD})*| --no-headers?| --forest| -ww?)*"
# Whole shapes only: where options conflict or name nobody, procps reads them all again in the BSD
# way, in which any `e` means "show the environment".
_PS = (
    r"(?=.{0,400}$)"
    rf"{_PS_LONG}(?: -?(?:aux|axu|ax)[fwc]{{0,3}}| -[eA](?:[fF][HLlw]?|[HL][fF]?|lf?)?w{{0,2}}"
    rf"| (?:-[eA] -o|-[eA]o|-?axo|-?ax -?o) ?{_FIELDS}(?: -o {_FIELDS})*"
    rf"|(?: -[fFlHLT]+| u| -o ?{_FIELDS}| (?:-f?p|--p?pid) ?{_PIDS}| --no-headers?"
    rf"| -f?[uU] (?:\$[^ ]+|[^e\s$-][^e\s]*)"
    rf"| -f?C [^e\s-][^e\s]*)*| -f?C \w[\w.,-]*(?: -o {_FIELDS})?){_PS_LONG}"
)

RELAYS = (
    RelaySettings(
        program="systemctl",
        options="--user --system --no-pager --no-legend --no-ask-password -q/--quiet -l/--full "
        "-a/--all --plain --failed -t/--type= --state= -n/--lines= -o/--output= --show-types",
        elsewhere="-H/--host= -M/--machine= -C/--capsule= --root= --image= --global",
        elsewhere_variables="DBUS_*_BUS_ADDRESS",
        targets="--user --now",
        by_folder=False,
        verbs=(
            help_of("systemctl", "--help|-h|--version"),
            read(
                verb="status|cat|is-active|is-enabled|is-failed|is-system-running|get-default"
                "|list-units|list-unit-files|list-timers|list-sockets|list-paths|list-jobs"
                "|list-dependencies|list-automounts|whoami",
                options="--reverse --before --after",
                examples=("systemctl --user status web -n 20", "systemctl list-timers --all"),
                unlike=("systemctl -H db status", "systemctl -n status stop web"),
            ),
            read(operands="", examples="systemctl --failed"),
            read(
                verb="show",
                needs="-p -P --property",
                options=f"-p/--property={_PLAIN_PROPERTIES} -P={_PLAIN_PROPERTIES} --value",
                examples="systemctl show web -p MainPID,ActiveState",
                unlike=("systemctl show web -p Environment", "systemctl show web -p ''"),
            ),
            credential(verb="show|show-environment", examples="systemctl show web"),
            destroy(
                verb="stop|restart|try-restart|reload-or-restart|try-reload-or-restart|kill|disable"
                "|mask|clean|revert|isolate|freeze|reboot|soft-reboot|poweroff|halt|kexec|rescue"
                "|emergency|suspend*|hibernate|hybrid-sleep|switch-root|exit",
                examples="systemctl --user restart web",
            ),
            write(
                verb="start|reload|enable|unmask|reset-failed|daemon-reload",
                options="--now --no-block",
                operands=_UNIT,
                examples=("systemctl enable --now web", "systemctl daemon-reload"),
                unlike="systemctl enable ./web.service",
            ),
        ),
    ),
    RelaySettings(
        program="journalctl",
        elsewhere="-M/--machine= -D/--directory= -i/--file= --root= --image=",
        by_folder=False,
        verbs=(
            help_of("journalctl", "--help|-h|--version"),
            read(
                # `-n` and `-b` take the next word only if it is a number. Here that is an operand.
                options="-u/--unit= --user-unit= -t/--identifier= -p/--priority= -S/--since= "
                "-U/--until= -g/--grep= -o/--output= --output-fields= --facility= -F/--field= "
                r"-n/--lines[=]\+?\d*|all -b/--boot[=][-+\w]* -0 -1 -2 -3 -4 -5 -6 -7 -8 -9 "
                "--after-cursor= -c/--cursor= --show-cursor --user --system -k/--dmesg -f/--follow "
                "-r/--reverse -e/--pager-end -x/--catalog -q/--quiet -a/--all -l/--full -m/--merge "
                "--no-pager --no-hostname --no-tail --utc --list-boots --disk-usage -N/--fields "
                "--case-sensitive[=]",
                examples=("journalctl -n 3", "journalctl -xeu web -b -1 --since '1 hour ago'"),
                unlike=("journalctl --cursor-file=a", "journalctl -n --rotate", "journalctl --vac"),
            ),
            destroy(
                needs="--vacuum-size --vacuum-time --vacuum-files",
                examples="journalctl --vacuum-time=1d",
            ),
        ),
    ),
    RelaySettings(
        program="crontab",
        elsewhere="-u=",
        verbs=(
            read(
                needs="-l", options="-l", operands="", examples="crontab -l", unlike="crontab -lr"
            ),
            destroy(needs="-r", examples="crontab -r"),
            destroy(  # It replaces every job that there was.
                shape=" -", examples="crontab -"
            ),
            destroy(operands="FILE", any_operand=".+", examples="crontab jobs.txt"),
        ),
    ),
    *(
        RelaySettings(
            program=program,
            options="--no-pager",
            elsewhere="-H/--host= -M/--machine=",
            verbs=(
                help_of(program),
                read(operands="", examples=program),
                read(
                    verb=verbs,
                    options="-p/--property= --value -a/--all --static --json=",
                    operands="",
                    examples=f"{program} status",
                    unlike=f"{program} {change}",
                ),
            ),
        )
        for program, verbs, change in (
            ("timedatectl", "status|show|list-timezones|timesync-status", "set-ntp false"),
            ("hostnamectl", "status|hostname", "hostname db"),
        )
    ),
    RelaySettings(
        program="ps",
        verbs=(
            help_of("ps"),
            read(
                shape=_PS,
                examples=("ps", "ps aux --sort=-%mem", "ps -eo pid,etime,cmd", "ps -fp 1 -o rss="),
                unlike=("ps auxe", "ps -ef -x", "ps -u e", "ps -eo environ", "ps -e -f -o pid"),
            ),
        ),
    ),
    RelaySettings(
        program="pgrep",
        verbs=(
            help_of("pgrep"),
            read(
                options="-a/--list-full -l/--list-name -f/--full -c/--count -x/--exact -n/--newest "
                "-o/--oldest -i/--ignore-case -v/--inverse -u/--euid= -U/--uid= -P/--parent= "
                "-g/--pgroup= -d/--delimiter=",
                examples="pgrep -af 'node server'",
                unlike=("pgrep --signal 9 a", "pgrep --env A=b"),
            ),
        ),
    ),
    RelaySettings(program="pidof", verbs=(read(options="-s -x -q", examples="pidof nginx"),)),
    RelaySettings(
        program="pstree",
        verbs=(
            read(
                options="-a/--arguments -p/--show-pids -s/--show-parents -u -A -T -l -n -c -g -t",
                examples="pstree -ap 1",
            ),
        ),
    ),
    RelaySettings(
        program="top",
        verbs=(
            read(
                needs="-b",  # Otherwise it takes keys, one of which kills.
                options="-b -c -H -i -1 -n= -d= -p= -u= -o= -w[=]",
                operands=r"\d+",
                examples="top -bn1 -o %MEM",
                unlike="top",
            ),
        ),
    ),
    RelaySettings(
        program="lsof",
        verbs=(
            read(
                options=r"-n -P -t -a -w -l -U -i[=][^@]* -s[=](?i:tcp|udp):[\w,^]+ -p= -u= -c=",
                operands=r"(?!\+(?!D$|d$|L1$))[^@]*",  # `@host` has the name looked up.
                examples=("lsof -nP -iTCP:3000 -sTCP:LISTEN", "lsof -ti :8080", "lsof +D logs"),
                unlike=("lsof -i @example.com", "lsof +m", "lsof -Db"),
            ),
        ),
    ),
    RelaySettings(
        program="ss",
        verbs=(
            help_of("ss"),
            read(
                options="-t/--tcp -u/--udp -x/--unix -l/--listening -a/--all -n/--numeric "
                "-p/--processes -s/--summary -e/--extended -i/--info -m/--memory -o/--options "
                "-4/--ipv4 -6/--ipv6 -H/--no-header -O/--oneline",
                operands=r"(?!.*[a-zA-Z]\.|.*\.[a-zA-Z]).*",  # A host's name is looked up.
                examples=("ss -tlnp", "ss -tn state established '( sport = :22 )'"),
                unlike=("ss -D dump", "ss dst example.com"),
            ),
            destroy(needs="-K --kill", examples="ss -K dport = 22"),
        ),
    ),
    RelaySettings(
        program="netstat",
        verbs=(
            help_of("netstat"),
            read(
                options="-t/--tcp -u/--udp -x/--unix -l/--listening -a/--all -n/--numeric "
                "-p/--program -s/--statistics -r/--route -i/--interfaces -e/--extend "
                "-W/--wide -4 -6",
                operands="",
                examples="netstat -tulpn",
            ),
        ),
    ),
)
