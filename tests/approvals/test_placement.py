"""Where a command must run. Commands here are classified, never run."""

from dataclasses import replace

import pytest

from approvals.actions import Site
from approvals.classifier.classify import classify

WORK = "/home/ana/work"
HIDDEN = (
    "/run",
    "/home/ana/.ssh",
    *(f"/home/ana/.{name}" for name in ("kube", "aws", "azure", "gatehouse")),
)
SITE = Site(WORK, "/home/ana", writable=(WORK, "/tmp"), hidden=HIDDEN)


def each(text):
    return pytest.mark.parametrize("command", text.replace("\n", " ¦ ").split(" ¦ "))


@each("""sudo ls ¦ env systemctl start a ¦ docker build . ¦ apt-get -y install a ¦ npm i -g a
git push ¦ git clone git@a.example:b ¦ ssh a ls ¦ scp a b: ¦ kubectl get pods ¦ kill 123 ¦ ps
echo a > ~/b ¦ cp a /opt ¦ cd .. && touch a ¦ cd /srv/a && git pull ¦ ls ~/.ssh ¦ cat /run/a
kubectl apply -f a --dry-run=client ¦ docker compose -p config up ¦ apt-get -tsid install a
docker config ls
sh -c 'mkdir /srv/a' ¦ echo $(pgrep a) ¦ docker run a --help ¦ aws s3 cp a/help s3://b""")
def test_what_cannot_work_in_the_sandbox_needs_the_host(command):
    assert classify(command, SITE).needs_host
    assert not classify(command, replace(SITE, has_host=False)).needs_host


@each(f"""git commit -am a ¦ git clone https://a.example/b ¦ git pull ¦ git push ../bare main
kubectl kustomize a ¦ kubectl plugin list ¦ gh completion -s bash ¦ helm lint
pip install a ¦ npm ci ¦ make ¦ cat /etc/hosts ¦ cp /etc/hosts . ¦ ls / > /tmp/a 2>/dev/null
touch /var/tmp/a ~/.cache/a ¦ (cd /etc; ls); touch a ¦ cd /etc; cd -; touch a ¦ kill $!
apt list ¦ npm ls -g ¦ docker --version ¦ echo sudo ~/.ssh ¦ rsync -a a b ¦ rm -r {WORK}/a
kubectl version --client ¦ kubectl create deployment a --image=b --dry-run=client -o yaml
aws ec2 run-instances --generate-cli-skeleton ¦ docker compose config -q
apt-get -s remove a ¦ helm uninstall -h
mount ¦ touch $out ¦ aws help ¦ aws s3 mb help ¦ az version ¦ docker container diff --help""")
def test_ordinary_work_stays_in_the_sandbox(command):
    assert classify(command, SITE).needs_host == ""


def test_readable_credentials_keep_a_client_in_the_sandbox():
    site = replace(SITE, readable=("/home/ana/.kube",))
    assert classify("kubectl get pods", site).needs_host == ""


@each("""ps aux --sort=-%mem | head -n 5 ¦ ps -ef | grep -i 'a b' | wc -l ¦ ps -eo pid,%cpu,cmd
systemctl --user status a --no-pager ¦ systemctl --failed ¦ docker ps -a --format '{{.Names}}'
journalctl -u a -n 50 --since '1 hour ago' 2>&1 | tail ¦ uptime; df -h && free -m ¦ ss -ltnp
podman ps --all ¦ pstree -p | grep a ¦ lsof -i :3000 ¦ lsof -nP -iTCP -sTCP:LISTEN ¦ pidof a
echo '--- disk'; df -h /; echo; docker ps ¦ systemctl is-active -q a && echo up || echo down
netstat -tlnp | grep 80 ¦ hostnamectl; timedatectl status ¦ journalctl --disk-usage
systemctl list-sockets --show-types ¦ systemctl list-dependencies a ¦ pgrep --full 'a b'""")
def test_listed_queries_are_host_queries(command):
    assert classify(command, SITE).host_query


@each("""ps e ¦ ps auxe ¦ ps -o environ ¦ ps -eo pid,environ ¦ ps -ef -o pid ¦ ps -E ¦ /bin/ps
./ps ¦ A=1 ps ¦ ps $a ¦ ps > a ¦ ps 2>a ¦ ps & ¦ (ps) ¦ ps; ls ¦ ps | sh ¦ ps | grep a b
ps | grep -f a ¦ ps | grep -r a ¦ ps | grep * ¦ ps | head a ¦ ps | sort -o a ¦ ps | uniq a b
ps; grep a ¦ ps | grep a < b ¦ ps() { a; }; ps ¦ ps | grep "$(a)" ¦ sudo ps ¦ time ps
systemctl show a ¦ systemctl cat a ¦ systemctl -H a status ¦ systemctl start a ¦ docker inspect a
docker compose ps ¦ docker -H a ps ¦ git status ¦ journalctl ¦ journalctl -u a --vacuum-time=1s
echo a ¦ ps; echo $a ¦ ps; echo * ¦ ps; echo ~ ¦ ps; echo a > b ¦ ps; echo a | sh ¦ netstat -c
hostnamectl hostname a ¦ timedatectl set-ntp no ¦ journalctl --disk-usage --rotate
journalctl -u a -f ¦ ss -K ¦ hostname a ¦ lsof ¦ lsof -p 1 ¦ lsof -i a ¦ podman inspect a""")
def test_anything_else_is_not_a_host_query(command):
    assert not classify(command, SITE).host_query


@each("""./a ¦ sudo a/ls ¦ make ¦ npm run a ¦ python a.py ¦ bash a.sh ¦ . a ¦ docker compose up
docker build . ¦ frobnicate ¦ PATH=. ls ¦ sudo LD_PRELOAD=a ls ¦ sh -c ./a ¦ awk -f a
sudo apt install ./a.deb ¦ find . -exec ./a {} + ¦ ssh a < b ¦ git -c a=b push ¦ git commit""")
def test_text_that_does_not_say_what_runs_is_marked(command):
    assert classify(command, SITE).runs_workspace_code


@each("""sudo systemctl restart a ¦ docker restart a ¦ /usr/bin/ls | grep a ¦ ssh a ./b
sudo apt-get install -y a ¦ sh -c 'ls /' ¦ LC_ALL=C df ¦ git push -u origin a""")
def test_system_programs_are_not_workspace_code(command):
    assert not classify(command, SITE).runs_workspace_code
