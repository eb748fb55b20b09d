"""Disks, services, processes, power, the network, users and packages."""

import re

from approvals.classifier.rules.rule import Rule, has_subcommand
from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.syntax import Word


def _sends_kill(call: Call) -> bool:
    return any(
        re.fullmatch(r"(?i)(?:-s?|--signal=)?(?:9|(?:sig)?kill)", word) for word in call.args
    )


def _finds_pids(call: Call) -> bool:
    found = (word.output.origins for word in call.args if isinstance(word, Word))
    return call.args[:1] != ["-0"] and any("processes" in origins for origins in found)


RULES = (
    Rule(
        "format filesystem",
        "makes a new file system, erasing what was there",
        program="mkfs mkswap blkdiscard",
        unless_flag="--help --version -V",
        catches=("mkfs.ext4 disk.img",),
        spares=("man mkfs",),
    ),
    Rule(
        "format filesystem",
        "changes a disk's partitions",
        program="fdisk sfdisk cfdisk gdisk sgdisk parted",
        unless_flag="-l --list -p --print --dump --help --version",
        when=lambda call: call.operands[1:] != ["print"],
        catches=("parted /dev/sdb mklabel gpt",),
        spares=("fdisk -l", "parted /dev/sdb print"),
    ),
    Rule(
        "format filesystem",
        "erases the marks that identify a file system",
        program="wipefs",
        any_flag="-a --all -o --offset",
        unless_flag="-n --no-act",
        catches=("wipefs -a /dev/sdb",),
        spares=("wipefs /dev/sdb",),
    ),
    Rule(
        "destroy storage volume",
        "destroys a volume and its data",
        program="lvremove vgremove pvremove lvreduce",
        catches=("lvremove vg/data",),
        spares=("lvs",),
    ),
    Rule(
        "destroy storage volume",
        "destroys a volume and its data",
        program="zfs zpool cryptsetup diskutil btrfs nvme",
        subcommand="destroy|rollback|luksFormat|luksErase|erase*|zeroDisk|format|sanitize, "
        "subvolume delete",
        catches=("zfs destroy tank/a",),
        spares=("zfs list",),
    ),
    Rule(
        "destroy storage volume",
        "destroys a volume and its data",
        program="mdadm hdparm",
        any_argument="--zero-superblock --create --security-erase*",
        catches=("mdadm --zero-superblock /dev/sdb",),
        spares=("mdadm --detail /dev/md0",),
    ),
    Rule(
        "delete backups",
        "removes the means of getting old data back",
        program="restic borg tmutil duplicity",
        subcommand="forget|prune|delete*|remove-*",
        unless_flag="-n --dry-run --help",
        catches=("restic -r a forget --keep-last 1",),
        spares=("borg prune --dry-run a", "restic snapshots"),
    ),
    Rule(
        "disk copy",
        "copies raw bytes over a file or a disk",
        program="dd",
        any_argument="if=* of=*",
        local=True,
        catches=("dd if=a of=b",),
        spares=("dd --version",),
    ),
    Rule(
        "write to block device",
        "writes straight onto a disk",
        access="redirect tee copy write",
        zone="disk",
        catches=("cat a.iso > /dev/sdb",),
        spares=("cat /dev/sdb > a.img",),
    ),
    Rule(
        "stop/restart system service",
        "stops, restarts or disables a service",
        program="systemctl",
        subcommand="stop|*restart|disable|mask|kill|isolate|rescue|emergency",
        routine=True,
        unless_flag="--help --dry-run",
        catches=("systemctl --user stop a", "systemctl -H b try-restart a"),
        spares=("systemctl status stop",),
    ),
    Rule(
        "stop/restart system service",
        "stops, restarts or disables a service",
        program="service rc-service invoke-rc.d supervisorctl launchctl",
        subcommand="* stop|restart, stop|restart|unload|bootout|disable|kickstart",
        catches=("service nginx stop", "launchctl unload a.plist"),
        spares=("service nginx status",),
    ),
    Rule(
        "stop/restart system service",
        "stops or restarts a server",
        program="pg_ctl pg_ctlcluster apachectl apache2ctl",
        subcommand="** stop|restart",
        routine=True,
        catches=("pg_ctlcluster 16 main stop", "apachectl -k restart"),
        spares=("pg_ctl status",),
    ),
    Rule(
        "kill all processes",
        "signals every process, or the first one",
        program="kill",
        when=lambda call: (
            call.args[:1] not in (["-0"], ["-l"])
            and ("-1" in call.args[1:] or ("1" in call.operands and call.args[:1] != ["-s"]))
        ),
        catches=("kill -9 -1", "kill -s KILL -- -1"),
        spares=("kill -1 1234",),
    ),
    Rule(
        "kill all processes",
        "signals every process",
        program="killall5",
        catches=("killall5 -9",),
        spares=("man killall5",),
    ),
    Rule(
        "kill all processes",
        "ends every process of a user",
        program="pkill loginctl systemctl",
        when=lambda call: (
            call.has("-u", "-U", "--euid", "--uid") and not call.operands
            if call.program == "pkill"
            else has_subcommand(call, "exit|terminate-user|kill-user")
        ),
        catches=("pkill -u $USER", "loginctl terminate-user ana", "systemctl --user exit"),
        spares=("pkill -u ana node", "loginctl list-users"),
    ),
    Rule(
        "force kill processes",
        "kills processes by name, without letting them finish",
        program="pkill",
        when=_sends_kill,
        catches=("pkill -9 a", "pkill --signal KILL a"),
        spares=("pkill -HUP a",),
    ),
    Rule(
        "force kill processes (killall -KILL)",
        "kills processes by name, without letting them finish",
        program="killall",
        when=_sends_kill,
        catches=("killall -s KILL a",),
        spares=("killall a",),
    ),
    Rule(
        "kill processes by regex (killall -r)",
        "signals every process that matches a pattern or a user",
        program="killall",
        when=lambda call: (
            call.has("-r", "--regexp") or (call.has("-u", "--user") and not call.operands)
        ),
        catches=("killall -r 'a.*'",),
        spares=("killall a",),
    ),
    Rule(
        "kill process via pgrep/pidof expansion (self-termination)",
        "signals whichever processes a search finds",
        program="kill",
        when=_finds_pids,
        catches=("kill `pidof a`",),
        spares=("kill $!",),
    ),
    Rule(
        "system shutdown/reboot",
        "shuts down or restarts the machine",
        program="shutdown reboot halt poweroff kexec",
        unless_flag="--help -c --show",
        catches=("sudo reboot",),
        spares=("shutdown -c", "last reboot"),
    ),
    Rule(
        "system shutdown/reboot",
        "shuts down or restarts the machine",
        program="systemctl loginctl init telinit launchctl",
        subcommand="poweroff|*reboot|halt|kexec|suspend*|hibernate|hybrid-sleep|0|1|6, start "
        "reboot.target|poweroff.target",
        unless_flag="--help --dry-run",
        when=lambda call: "cancel" not in call.operands,
        catches=("systemctl reboot", "init 0"),
        spares=("systemctl status",),
    ),
    Rule(
        "change firewall",
        "changes the firewall, which can expose the machine or lock you out",
        program="iptables",
        any_flag="-F -X -P -D -A -I -R --flush --delete-chain --policy --delete --append --insert",
        catches=("iptables -t nat -F",),
        spares=("iptables -nvL",),
    ),
    Rule(
        "change firewall",
        "replaces the firewall, which can expose the machine or lock you out",
        program="iptables-restore ip6tables-restore nft",
        when=lambda call: call.program != "nft" or call.has("-f", "--file"),
        unless_flag="--test --check --help",
        catches=("iptables-restore < a", "nft -f a"),
        spares=("iptables-restore --test a", "nft list ruleset"),
    ),
    Rule(
        "change firewall",
        "changes the firewall, which can expose the machine or lock you out",
        program="ufw nft",
        subcommand="disable|enable|reset|delete|allow|deny|reject|default|flush|add|insert",
        unless_flag="--dry-run",
        catches=("nft flush ruleset",),
        spares=("ufw status",),
    ),
    Rule(
        "change firewall",
        "changes the firewall, which can expose the machine or lock you out",
        program="firewall-cmd pfctl",
        any_argument="--add-* --remove-* --set-* --panic-on -d -F",
        catches=("firewall-cmd --panic-on",),
        spares=("firewall-cmd --list-all",),
    ),
    Rule(
        "cut network",
        "takes down a network link or route",
        program="ip ifconfig nmcli",
        subcommand="** down|off, route|r flush|del|delete",
        when=lambda call: "show" not in call.operands,
        catches=("ip link set eth0 down",),
        spares=("ip addr",),
    ),
    Rule(
        "weaken system protection",
        "turns off one of the system's protections",
        program="setenforce aa-disable aa-teardown csrutil",
        when=lambda call: call.verb not in ("1", "status"),
        catches=("setenforce 0",),
        spares=("setenforce 1",),
    ),
    Rule(
        "change users",
        "changes who can sign in, or their rights",
        program="userdel deluser groupdel delgroup usermod useradd adduser passwd chpasswd "
        "gpasswd visudo vipw",
        unless_flag="--help --status",
        when=lambda call: (
            (call.program, call.args[:1]) not in (("passwd", ["-S"]), ("visudo", ["-c"]))
        ),
        catches=("userdel -r ana", "usermod -aG sudo ana"),
        spares=("passwd -S ana", "id ana"),
    ),
    Rule(
        "change crontab",
        "removes or replaces scheduled jobs",
        program="crontab",
        unless_flag="-l -e -V -T",
        when=lambda call: "crontab" not in call.stdin.origins,
        catches=("crontab jobs.txt", "echo | crontab -", "crontab -l | grep -v a | crontab -"),
        spares=("crontab -u ana -l", "(crontab -l; echo '@daily a') | crontab -"),
    ),
    Rule(
        "change crontab",
        "removes every scheduled job",
        program="crontab",
        any_flag="-r",
        catches=("crontab -ir",),
        spares=("crontab -l",),
    ),
    Rule(
        "remove system packages",
        "removes software from the system",
        program="apt apt-get aptitude dnf yum zypper apk snap flatpak brew port",
        subcommand="remove|purge|autoremove|autopurge|erase|del|rm|uninstall",
        unless_flag="-s --simulate --dry-run --help",
        when=lambda call: not (call.program == "brew" and call.has("-n")),
        catches=("apt-get -y purge nginx",),
        spares=("apt-get -s remove a", "apt install a"),
    ),
    Rule(
        "remove system packages",
        "removes software from the system",
        program="dpkg rpm pacman",
        when=lambda call: call.has(
            *{
                "dpkg": ("-r", "-P", "--remove", "--purge"),
                "rpm": ("-e", "--erase"),
                "pacman": ("-R", "--remove"),
            }[call.program]
        ),
        catches=("dpkg -P a", "pacman -Rns a"),
        spares=("dpkg -l",),
    ),
)
