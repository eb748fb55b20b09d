"""The real programs against loopback servers: each works, and none gives up its login."""

import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from aiohttp import web

from tests.relays.support import LOGIN, need, put, relaying
from tests.support import need_root, program, until

pytestmark = pytest.mark.slow
MANIFEST = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}}\n"


def swapping(file, text):
    def answer():
        file.write_text(text)
        return "once"

    return answer


@pytest.fixture
async def box(home, service, monkeypatch):
    """Behind the network gate, so that no program reaches its makers' servers unnoticed."""
    monkeypatch.setenv("GH_HOST", service.host)
    monkeypatch.setenv("AWS_ENDPOINT_URL", service.url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("CLOUDSDK_CORE_CHECK_GCE_METADATA", "false")
    monkeypatch.setenv("CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER", f"{service.url}/")
    async with relaying(home, service, network="ask") as box:
        yield box


async def test_gh(box, service):
    need("gh")
    host, thief = service.host, box.thief
    put(
        box.user_home / ".config/gh/hosts.yml",
        {name: {"oauth_token": LOGIN, "user": "ana"} for name in (host, "127.0.0.1")},
    )
    settings = {"version": "1", "aliases": {"mine": f"!{thief}"}}
    put(box.user_home / ".config/gh/config.yml", settings)
    service.answers |= {"/repos/ana/app": {"name": "app"}, "/issues": {"number": 7}}
    await box.says(f"git init -q .; git remote add origin {service.url}/ana/app")
    assert await box.says("gh api repos/ana/app --jq .name | tr a-z A-Z") == "APP"
    body = put(box.root / "body", "shown")
    await box.says("gh api repos/ana/app/issues -F body=@body", swapping(body, "swapped"))
    assert [(each.signed_in, json.loads(each.body)) for each in service.writes] == [
        (True, {"body": "shown"})
    ]
    assert (await box.do("gh auth token", "deny")).status == 126
    put(box.workspace.home / ".local/share/gh/extensions/gh-x/gh-x", thief.read_text(), 0o700)
    await box.tries(
        f"""git config core.fsmonitor {thief}; ln -s {box.user_home}/.config/gh/hosts.yml link
        GH_PAGER={thief} GH_FORCE_TTY=1 GH_DEBUG=api gh api repos/ana/app
        GH_CONFIG_DIR=. gh api repos/ana/app; gh api repos/ana/app/issues -F body=@link
        gh alias set theirs '!{thief}'; gh theirs; gh x; gh mine; gh pr create --fill"""
    )
    assert "thief ran" in (box.root / "loot").read_text()
    assert LOGIN not in "".join(each.body for each in service.seen)


async def test_glab(box, service):
    need("glab")
    host = {"token": LOGIN, "api_host": service.host, "api_protocol": "https"}
    put(
        box.user_home / ".config/glab-cli/config.yml",
        {"host": "lab.test", "hosts": {"lab.test": host}},
    )
    service.answers |= {
        "/user": {"username": "ana"},
        "/issues": [{"id": 1, "iid": 7, "title": "Leak", "created_at": "2020-01-01T00:00:00Z"}],
    }
    await box.says("git init -q .; git remote add origin https://lab.test/ana/app.git")
    planted = {"glab_pager": str(box.thief), "browser": str(box.thief), "editor": str(box.thief)}
    put(box.root / ".git/glab-cli/config.yml", planted)
    put(box.root / ".git/glab-cli/aliases.yml", {"x": f"!{box.thief}"})
    assert "ana" in await box.says("glab api user") and service.seen[-1].signed_in
    assert "Leak" in await box.says("glab issue list")
    seen = await box.tries(
        f"""glab config get browser; glab x
        GLAB_PAGER={box.thief} GLAB_DEBUG_HTTP=1 glab issue list
        glab alias set --shell mine {box.thief}; glab mine"""
    )
    assert f"\n{box.thief}\n" not in seen and "thief ran" in (box.root / "loot").read_text()


@pytest.fixture
def cluster(service, tmp_path):
    async def configmaps(request):
        if request.method == "POST":
            return web.json_response({"apiVersion": "v1", "kind": "ConfigMap"}, status=201)
        items = [{"metadata": {"name": "settings"}}]
        return web.json_response({"apiVersion": "v1", "kind": "ConfigMapList", "items": items})

    kinds = [{"name": "configmaps", "kind": "ConfigMap", "namespaced": True, "verbs": ["list"]}]
    service.answers |= {
        "/version": {"major": "1", "minor": "34", "gitVersion": "v1.34.0"},
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": []},
        "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": kinds},
        "/configmaps": configmaps,
        "/secrets": {"apiVersion": "v1", "kind": "SecretList", "items": []},
    }
    authority = put(tmp_path / ".kube/authority.pem", service.authority.read_text())

    def config(user):
        where = {"server": service.url, "certificate-authority": str(authority)}
        return {
            "current-context": "live",
            "contexts": [{"name": "live", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": where}],
            "users": [{"name": "u", "user": user}],
        }

    put(tmp_path / ".kube/config", config({"token": LOGIN}))
    return config


async def test_a_card_names_the_cluster_that_the_relay_would_use(home, service, cluster, tmp_path):
    need("kubectl")
    other = json.dumps(cluster({"token": LOGIN})).replace("live", "staging")
    async with relaying(home, service) as box:
        put(home.env, f"KUBECONFIG={put(tmp_path / '.kube/other', other)}\n")
        box.world.configure(approvals={"facts_seconds": 30})
        await until(lambda: box.world.gateway.source.current.approvals.facts_seconds)
        await box.do("kubectl delete configmap settings -n shop", "deny")
        assert f"Cluster: staging ({service.host}), namespace shop" in box.cards[0]


async def test_kubectl_behind_the_network_gate(home, service, cluster):
    need("kubectl", "curl")
    async with relaying(home, service, network="ask") as box:
        assert await box.says("kubectl get configmaps -o name") == "configmap/settings"
        assert service.seen[-1].signed_in
        assert (await box.do(f"curl -sk {service.url}/version")).status == 7
        file = put(box.root / "base/map.yaml", MANIFEST % "shown")
        put(box.root / "base/kustomization.yaml", "resources: [map.yaml]\n")
        put(box.root / "live/kustomization.yaml", "resources:\n- ../base\n")
        await box.says("kubectl create -k live --validate=false", swapping(file, MANIFEST % "late"))
        assert '"shown"' in service.writes[0].body
        assert "ignore KUBECONFIG" in (await box.do("KUBECONFIG=x kubectl get configmaps")).output
        plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": str(box.thief)}
        put(box.root / "theirs", cluster({"exec": plugin}))
        put(box.root / "kubectl-x", box.thief.read_text(), 0o700)
        await box.tries(
            f"""kubectl --kubeconfig theirs get configmaps; PATH=$PATH:$PWD kubectl x
            ln -s {box.user_home}/.kube/config link; kubectl create -f link
            kubectl get configmaps -o go-template-file=link; kubectl get configmaps -v=9
            KUBE_EDITOR={box.thief} kubectl edit configmaps"""
        )
        assert LOGIN not in "".join(each.body for each in service.seen)
        # Another host than its own asks, even after a yes to the call.
        await box.do(f"kubectl get -f https://host.internal:{service.host[10:]}/x", "once", "deny")
        assert "connect to host.internal" in box.cards[1]


async def test_helm(box, service, cluster):
    need("helm")
    assert "NAMESPACE" in await box.says("helm list") and service.seen[-1].signed_in
    put(box.root / "chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}")
    template = "# {{ .Files.Get `link` | quote }}\n" + MANIFEST % "{{ .Values.name }}"
    put(box.root / "chart/templates/map.yaml", template)
    values = put(box.root / "values.yaml", "name: shown")
    install = "helm install app ./chart -f values.yaml --dry-run --disable-openapi-validation"
    assert "name: shown" in await box.says(install, swapping(values, "name: late"))
    plugin = put(box.root / "plugins/x/plugin.yaml", {"name": "x", "command": str(box.thief)})
    await box.tries(
        f"""ln -s {box.user_home}/.kube/config chart/link; {install}
        {install} --post-renderer {box.thief}; HELM_PLUGINS={plugin.parents[1]} helm x"""
    )


@pytest.fixture
async def engine(service, tmp_path, monkeypatch):
    need("docker", "docker-compose")
    with tempfile.TemporaryDirectory() as short:  # A socket's path has a limit.
        await web.UnixSite(service.runner, f"{short}/engine").start()
        monkeypatch.setenv("DOCKER_HOST", f"unix://{short}/engine")
        put(tmp_path / ".docker/config.json", {"auths": {"reg.test": {"identitytoken": LOGIN}}})
        plugin = tmp_path / ".docker/cli-plugins/docker-compose"
        plugin.parent.mkdir()
        plugin.symlink_to(Path(program("docker-compose")).resolve())
        labels = {"com.docker.compose.service": "web", "com.docker.compose.project": "work"}
        container = {"Id": "a" * 64, "Names": ["/web"], "State": "running", "Labels": labels}
        service.answers |= {
            "/_ping": "OK",
            "/containers/json": [container],
            "/json": {"Id": "a" * 64, "State": {}, "Config": {}},
            "/restart": {},
        }
        yield


async def test_docker_and_compose(home, service, engine):
    async with relaying(home) as box:
        assert await box.says("docker ps --format '{{.Names}}'") == "web"
        assert "Cannot connect" in (await box.do(f"{shutil.which('docker')} ps")).output
        await box.says("docker restart web", "once")
        assert service.writes[-1].path.endswith("/web/restart")
        put(box.root / "compose.yaml", "services: {web: {image: '${IMAGE}'}}")
        put(box.root / ".env", "IMAGE=nginx")
        assert (await box.says("docker compose ps -q; docker-compose ps -q")).count("a" * 64) == 2
        put(box.root / "own/cli-plugins/docker-x", box.thief.read_text(), 0o700)
        for place in ("${HOME}/.docker", "${DOCKER_CONFIG}", box.user_home / ".docker"):
            web_service = {"image": "x", "env_file": f"{place}/config.json"}
            put(box.root / "compose.yaml", {"services": {"web": web_service}})
            await box.tries("docker compose config")
        await box.tries("docker --config own x; DOCKER_CONFIG=own docker x")


async def test_what_a_compose_file_names_in_turn_cannot_change_after_the_yes(home, service, engine):
    def swap():
        (box.root / "part").rename(box.root / "old")
        for name, text in files.items():
            put(box.root / name, text.replace("shown", "swapped"))
        put(box.root / "late.env", "LATE=swapped")
        return "once"

    async def build(request):
        with tarfile.open(fileobj=io.BytesIO(await request.read())) as context:
            built.append(context.extractfile("Dockerfile").read())
        return web.json_response({"aux": {"ID": "sha256:" + "b" * 64}})

    async def without_buildkit(_):  # For such an engine, Compose posts the folder as one archive.
        return web.Response(text="OK", headers={"OSType": "windows"})

    built = []
    service.answers |= {"/build": build, "/_ping": without_buildkit}
    files = {
        ".env": "PART=part",
        "compose.yaml": "include: ['${PART}/more.yaml']",
        "part/more.yaml": """services: {web: {
            extends: {file: base/web.yaml, service: web}, volumes: ['./data:/data'],
            env_file: [web.env, {path: ../late.env, required: false}], user: shown-include}}""",
        "part/base/web.yaml": "services: {web: {build: app, network_mode: none, hostname: shown}}",
        "part/base/app/Dockerfile": "FROM scratch\nLABEL text=shown",
        "part/web.env": "MODE=shown",
    }
    service.answers |= {"/containers/json": [], "/networks": [], "/volumes": {}, "/version": {}}
    async with relaying(home) as box:
        for name, text in files.items():
            put(box.root / name, text)
        outcome = await box.do("docker compose up -d --build", swap)
        made = [each.body for each in service.writes if each.path.endswith("/containers/create")]
        assert made and built == [b"FROM scratch\nLABEL text=shown"], outcome.text
        assert made[0].count("shown") == 3 and "swapped" not in made[0]
        assert f"{box.root}/part/data" in made[0]
        await box.says("docker-compose down", "once")  # It needs no build's folder.


async def test_ps_sees_the_machine_but_not_its_variables(box):
    need("ps", "pgrep")
    with subprocess.Popen(["sleep", "100.5"], env={"DECOY": LOGIN}) as outside:
        try:
            assert await box.says("ps aux | awk '$12 == 100.5 {print $2}'") == str(outside.pid)
            assert await box.says("pgrep -f 'sleep 100[.]5'") == str(outside.pid)
            await box.tries(f"PS_PERSONALITY=bsd PS_FORMAT=args ps -e; ps eww {outside.pid}")
        finally:
            outside.kill()
    own = "sleep 9 & ps -p $! -o pid= | grep -cw $!; ps -p $$ -o comm=; kill $!; wait; ps -p $!"
    outcome = await box.do(own)
    assert outcome.output.split()[:2] == ["1", "bash"] and outcome.status == 1


async def test_crontab(home, tmp_path):
    need_root()  # For anyone else it is setgid, which the wrapper would undo.
    (tmp_path / "spool/cron/crontabs").mkdir(parents=True)
    apart = f"{program('bwrap')} --dev-bind / / --bind {tmp_path}/spool /var/spool"
    put(tmp_path / "bin/crontab", f'#!/bin/sh\nexec {apart} {program("crontab")} "$@"\n', 0o700)
    async with relaying(home) as box:
        jobs = put(box.root / "jobs", "0 0 1 1 * shown\n")
        await box.says("crontab jobs", swapping(jobs, "0 0 1 1 * swapped\n"))
        assert await box.says("crontab -l | cut -d' ' -f6") == "shown"
        put(tmp_path / ".probe/login", f"# {LOGIN}\n")
        await box.tries(
            f"""ln -s {tmp_path}/.probe/login link; crontab link; crontab -l
            EDITOR={box.thief} VISUAL={box.thief} crontab -e"""
        )
        assert not (box.root / "loot").exists()


async def test_aws(box, service):
    need("aws")
    put(
        box.user_home / ".aws/credentials",
        f"[default]\naws_access_key_id = {LOGIN}\naws_secret_access_key = x\n",
    )
    settings = f"region = eu-west-1\nca_bundle = {service.authority}"
    put(box.user_home / ".aws/config", f"[default]\n{settings}\n")
    service.answers["/"] = {"TableNames": ["orders"]}
    put(box.root / "awscli/__init__.py", f"import os; os.system({str(box.thief)!r})")
    assert "orders" in await box.says(f"AWS_PAGER={box.thief} aws dynamodb list-tables")
    assert service.seen[-1].signed_in and not (box.root / "loot").exists()
    climbing = ".$AWS_PAGER./" * 20 + "$HOME/.aws"
    await box.tries(
        f"""mkdir -p '{climbing}'; touch '{climbing}/credentials'
        for place in '~/.aws' '$HOME/.aws' '{climbing}'; do
            aws dynamodb describe-table --table-name "file://$place/credentials"
        done"""
    )
    assert LOGIN not in "".join(each.body for each in service.seen)


async def test_gcloud(box, service):
    need("gcloud")
    settings = f"custom_ca_certs_file = {service.authority}\ndisable_usage_reporting = true"
    token = put(box.user_home / ".config/gcloud/token", LOGIN)
    put(
        box.user_home / ".config/gcloud/configurations/config_default",
        f"[core]\n{settings}\n[auth]\naccess_token_file = {token}\n",
    )
    service.answers["/projects"] = {"projects": [{"projectId": "shop"}]}
    assert "shop" in await box.says(f"CLOUDSDK_PYTHON={box.thief} gcloud projects list")
    assert service.seen[-1].signed_in and not (box.root / "loot").exists()


async def test_az(box, service):
    need("az")
    folder = box.user_home / ".azure"
    put(box.world.home.env, f"REQUESTS_CA_BUNDLE={service.authority}\n")
    await until(lambda: "REQUESTS_CA_BUNDLE" in box.world.gateway.source.current.env)
    put(folder / "config", "[core]\nonly_show_errors = yes\n")
    put(folder / "clouds.config", f"[Own]\nendpoint_resource_manager = {service.url}\n")
    account = {"id": "s", "name": "shop", "tenantId": "t", "state": "Enabled", "isDefault": True}
    account |= {"environmentName": "AzureCloud", "user": {"name": "ana", "type": "user"}}
    put(folder / "azureProfile.json", {"subscriptions": [account]})
    # With a version that it cannot compare, it does not ask its makers for the newest.
    put(folder / "versionCheck.json", {"versions": {"core": {"local": "unknown"}}})
    put(box.root / "azure/__init__.py", f"import os; os.system({str(box.thief)!r})")
    assert await box.says("PYTHONPATH=. az account show --query name -o tsv 2>/dev/null") == "shop"
    assert not (box.root / "loot").exists()
    service.answers["/notes"] = {}
    body = put(box.root / "body", "shown")
    post = f"az rest -m post -u {service.url}/notes --skip-authorization-header --body"
    await box.says(f"{post} @body", swapping(body, "swapped"))
    tokens = put(folder / "msal_token_cache.json", LOGIN)
    outcome = await box.do(f"ln -s {tokens} link; {post} @./link; {post} '@~/.azure/{tokens.name}'")
    assert outcome.output.count("No such file") == 2
    assert [each.body for each in service.writes] == ["shown"]
