"""Containers, clusters and clouds."""

import re

from approvals.classifier.rules.rule import Rule
from approvals.classifier.shell.calls import Call

_COMPOSE = "docker compose restart/stop/kill/down (container lifecycle)"
_OTHER_DAEMON = re.compile(r"(?:DOCKER_(?:HOST|CONTEXT)|CONTAINER_(?:HOST|CONNECTION))=.")
# Trying out the routes of a server under development. 9200 is Elasticsearch.
_OWN_SERVER = re.compile(r"(?:https?://)?(?:localhost|127\.0\.0\.1):(?!9200)\d+(?:/|$)")


def _global_option(call: Call, *flags: str) -> bool:
    given = call.leading()[0]
    return any(flag in given for flag in flags)


def _redirects_daemon(call: Call) -> bool:
    return any(map(_OTHER_DAEMON.match, call.context.assignments))


def _sends_delete(call: Call) -> bool:
    methods = (*call.values("-X", "--request", "--method"), call.verb)
    if not any(method.upper() == "DELETE" for method in methods):
        return False
    addresses = [word for word in call.operands if word.upper() != "DELETE"]
    return not (addresses and all(map(_OWN_SERVER.match, addresses)))


def _escapes_container(call: Call) -> bool:
    pattern = r"--privileged|--pid=host|(?:-v|--volume=)?(?:/|\S*docker\.sock):.*"
    return any(re.fullmatch(pattern, word[:512]) for word in call.args)


RULES = (
    Rule(
        "docker restart/stop/kill (container lifecycle)",
        "stops or restarts a container",
        program="docker podman",
        subcommand="stop|restart|kill, container|pod stop|restart|kill",
        unless_flag="--help",
        routine=True,
        catches=("docker --log-level debug container stop a",),
        spares=("docker logs stop",),
    ),
    Rule(
        _COMPOSE,
        "stops or restarts a project's containers",
        program="docker podman",
        subcommand="compose down|stop|restart|kill",
        unless_flag="--dry-run --help",
        routine=True,
        catches=("docker compose -f a.yml down",),
        spares=("docker compose up -d",),
    ),
    Rule(
        _COMPOSE,
        "stops or restarts a project's containers",
        program="docker-compose",
        subcommand="down|stop|restart|kill",
        unless_flag="--dry-run --help",
        routine=True,
        catches=("docker-compose -p a kill",),
        spares=("docker-compose ps",),
    ),
    Rule(
        "docker remove data",
        "deletes containers, volumes or images",
        program="docker podman",
        subcommand="volume|service|stack|secret rm|remove, system|volume|container|image prune, "
        "system reset, swarm leave",
        unless_flag="--help",
        catches=("docker system prune -af",),
        spares=("docker volume ls",),
    ),
    Rule(
        "docker remove data",
        "deletes a project's volumes",
        program="docker podman docker-compose",
        subcommand="compose down, down",
        any_flag="-v --volumes",
        unless_flag="--dry-run",
        catches=("docker compose down -v",),
        spares=("docker compose down",),
    ),
    Rule(
        "docker remove data",
        "removes a container even if it is running",
        program="docker podman",
        subcommand="rm|rmi, container|image|compose rm",
        any_flag="-f --force -v --volumes",
        catches=("docker rm -f a",),
        spares=("docker run --rm a",),
    ),
    Rule(
        "docker with access to the host",
        "gives a container control of this machine",
        program="docker podman",
        subcommand="run|create, container run|create",
        when=_escapes_container,
        catches=("docker run -v /:/host a",),
        spares=("docker run -v /srv/a:/a a",),
    ),
    Rule(
        "docker with remote daemon redirect (-H/--host)",
        "talks to another, often remote, Docker daemon",
        program="docker docker-compose",
        when=lambda call: _global_option(call, "-H", "--host"),
        routine=True,
        catches=("docker --host=tcp://a ps",),
        spares=("docker run a curl -H b",),
    ),
    Rule(
        "docker with daemon redirect (--context: alternate daemon)",
        "talks to another, often remote, Docker daemon",
        program="docker docker-compose",
        when=lambda call: _global_option(call, "-c", "--context"),
        routine=True,
        catches=("docker -c prod ps",),
        spares=("docker run -c 2 a",),
    ),
    Rule(
        "docker context use (switches default daemon for future commands)",
        "points all later commands at another daemon",
        program="docker podman",
        subcommand="context use, system connection default",
        routine=True,
        catches=("docker context use a",),
        spares=("docker context ls",),
    ),
    Rule(
        "podman with remote daemon redirect (--url/--connection/--identity)",
        "talks to a remote Podman service",
        program="podman",
        when=lambda call: _global_option(call, "--url", "--connection", "-c", "--identity"),
        routine=True,
        catches=("podman --url ssh://a ps",),
        spares=("podman ps",),
    ),
    Rule(
        "podman remote mode (-r/--remote: remote daemon)",
        "talks to a remote Podman service",
        program="podman",
        when=lambda call: _global_option(call, "-r", "--remote"),
        routine=True,
        catches=("podman -r ps",),
        spares=("podman run a ls -r",),
    ),
    Rule(
        "docker/podman daemon redirect via environment (DOCKER_HOST/CONTAINER_HOST)",
        "points container commands at another daemon",
        when=_redirects_daemon,
        routine=True,
        catches=("export DOCKER_HOST=tcp://a", "env CONTAINER_HOST=a podman ps"),
        spares=("echo DOCKER_HOST=a",),
    ),
    Rule(
        "kubernetes delete or disrupt",
        "deletes or disrupts workloads in a cluster",
        program="kubectl",
        subcommand="delete|drain, rollout restart|undo",
        unless_flag="--dry-run --help",
        catches=("kubectl -n a delete pod b --dry-run=none",),
        spares=("kubectl auth can-i delete pods",),
    ),
    Rule(
        "kubernetes delete or disrupt",
        "deletes or disrupts workloads in a cluster",
        program="kubectl",
        subcommand="scale|apply|replace",
        unless_flag="--dry-run",
        when=lambda call: call.has("--prune", "--force") or "--replicas=0" in "=".join(call.args),
        catches=("kubectl scale deploy/a --replicas 0",),
        spares=("kubectl apply -f a.yaml",),
    ),
    Rule(
        "kubernetes delete or disrupt",
        "removes a release or a whole cluster",
        program="helm helmfile kind minikube k3d eksctl kubeadm argocd flux",
        subcommand="uninstall|un|delete|del|rollback|destroy|reset, cluster|app delete",
        unless_flag="--dry-run --help",
        catches=("helm -n a uninstall b",),
        spares=("helm list",),
    ),
    Rule(
        "destroy infrastructure",
        "changes or destroys real infrastructure",
        program="terraform",
        subcommand="destroy|apply|force-unlock, run-all destroy|apply, state rm|push, "
        "workspace delete",
        when=lambda call: not call.has("-help", "--help"),
        catches=("terraform -chdir=a apply -destroy",),
        spares=("terraform plan -destroy",),
    ),
    Rule(
        "destroy infrastructure",
        "changes or destroys real infrastructure",
        program="pulumi cdk cdktf vagrant serverless sls sam azd",
        subcommand="destroy|down|remove|delete, stack rm",
        unless_flag="--help --preview-only",
        catches=("cdk destroy",),
        spares=("pulumi preview",),
    ),
    Rule(
        "destroy infrastructure",
        "changes or destroys real infrastructure",
        program="pulumi",
        subcommand="up|update",
        unless_flag="--help",
        catches=("pulumi up --yes",),
        spares=("pulumi stack ls",),
    ),
    Rule(
        "delete cloud resources",
        "deletes or stops something in a cloud account",
        program="aws",
        subcommand="* "
        "delete*|admin-delete-*|terminate-*|purge-*|batch-delete-*|schedule-key-deletion|stop-*instance*"
        "|deregister-image|close-account, s3 rb|rm",
        unless_flag="--dry-run --dryrun",
        when=lambda call: (
            not {"help", "delete-message", "delete-tags", "--generate-cli-skeleton"}.intersection(
                call.args
            )
        ),
        catches=("aws --region a rds delete-db-instance",),
        spares=("aws s3 ls", "aws ec2 delete-volume --dry-run"),
    ),
    Rule(
        "delete cloud resources",
        "deletes many objects from a bucket",
        program="aws gsutil",
        subcommand="s3 sync, rsync",
        any_flag="--delete -d",
        unless_flag="--dryrun -n",
        catches=("aws s3 sync . s3://a --delete",),
        spares=("aws s3 sync . s3://a",),
    ),
    Rule(
        "delete cloud resources",
        "deletes something in a cloud account",
        program="gcloud az gsutil bq doctl hcloud fly flyctl heroku vercel wrangler s3cmd rclone "
        "azcopy mc linode-cli openstack oci ibmcloud scw firebase netlify supabase railway",
        subcommand="** delete|delete-*|*:delete|destroy|*:destroy|pg:reset|rm|rb|purge|terminate, "
        "remove|del",
        unless_flag="--help --dry-run",
        when=lambda call: call.verb not in ("tag", "help"),
        catches=("gcloud compute instances delete a", "gsutil -m rm -r gs://a"),
        spares=("az vm list",),
    ),
    Rule(
        "delete cloud resources",
        "stops a machine in a cloud account",
        program="az gcloud",
        subcommand="vm|vmss|aks stop|deallocate, compute instances stop|reset",
        unless_flag="--help",
        catches=("az vm deallocate -n a", "gcloud compute instances stop a"),
        spares=("az vm start -n a",),
    ),
    Rule(
        "delete through a web API",
        "asks a server to delete something",
        program="curl wget http https xh",
        when=_sends_delete,
        catches=("curl -XDELETE https://a.example/b", "curl -X DELETE localhost:9200/logs"),
        spares=("curl -X DELETE http://localhost:3000/todos/1", "curl a.example/delete"),
    ),
    Rule(
        "destroy virtual machine",
        "deletes a virtual machine or its disks, or cuts its power",
        program="virsh vboxmanage lxc incus multipass qm pct",
        subcommand="destroy|undefine|unregistervm|delete|purge|vol-delete|vol-wipe|pool-delete",
        unless_flag="--help",
        catches=("virsh undefine a", "VBoxManage unregistervm a --delete"),
        spares=("virsh list",),
    ),
)
