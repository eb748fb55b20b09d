"""kubectl and Helm."""

from approvals.classifier.relays.tables.common import (
    credential,
    destroy,
    elsewhere,
    help_of,
    local,
    read,
    unknown,
    write,
)
from core.config.relays import RelaySettings

# The forms that end in `-file` read a file.
_OUTPUT = (
    "-o/--output=wide|name|json|k?yaml|(?:jsonpath|jsonpath-as-json|custom-columns|go-template)=.*"
)
_SELECT = "-l/--selector= -A/--all-namespaces"
_MANIFESTS = "-f/--filename=FILE -k/--kustomize=FILE -R/--recursive"
_CHANGE = f"{_OUTPUT} --dry-run[=] --field-manager="
_SOURCES = "--from-file=(?:[^=]*=)?FILE --from-env-file=FILE --from-literal="
#: These live in a namespace, and decide nothing about who may do what.
_WORKLOAD = (
    r"(?i:deploy(?:ments?)?|sts|statefulsets?|ds|daemonsets?|rs|replicasets?|po|pods?|jobs?|cj"
    r"|cronjobs?|svc|services?|cm|configmaps?|ing|ingress(?:es)?|hpa)(?:\.apps|\.batch)?"
)
_FOR_WORKLOADS = rf"{_WORKLOAD}|{_WORKLOAD}/.*"
_SECRET = r"(?i:(?:.*,)?\s*secrets?\s*(?:[.,/].*)?)"
_NO_SECRET = rf"(?!{_SECRET}$).*"
_VALUES = (
    "-f/--values=FILE --set= --set-string= --set-json= --set-literal= --version= "
    "--set-file=[^=,]*=(?!.*,)FILE"
)

RELAYS = (
    RelaySettings(
        program="kubectl",
        options="-n/--namespace= --request-timeout=",
        elsewhere="--context= --cluster= --kubeconfig= --kuberc= -s/--server= --user= --token= "
        "--as= --as-group= --as-uid= --username= --password= --certificate-authority= "
        "--client-certificate= --client-key= --tls-server-name= --insecure-skip-tls-verify",
        elsewhere_variables="KUBECONFIG KUBERNETES_MASTER",
        targets="--namespace",
        by_folder=False,
        verbs=(
            help_of("kubectl", "--help|-h"),
            local(
                shape=" (?:help|completion|options|kustomize|plugin)(?: .*)?",
                examples="kubectl kustomize overlays/test",
            ),
            local(
                verb="version",
                needs="--client",
                options=f"--client {_OUTPUT}",
                examples="kubectl version --client",
            ),
            local(
                shape=r"(?=.* --dry-run=client(?: |$))(?!.* (?:-f|--filename|-k|--kustomize))"
                r"(?!.* --dry-run(?!=client)) (?:create|run) .*",
                examples="kubectl create configmap a --from-file=b --dry-run=client -o yaml",
            ),
            credential(
                verb="get|describe|edit",
                any_operand=_SECRET,
                options=f"{_OUTPUT} {_SELECT}",
                examples=("kubectl get secret a", "kubectl get cm,Secrets.v1. -A -o yaml"),
                unlike="kubectl get pod secret-sync",
            ),
            credential(verb="create token", examples="kubectl create token admin"),
            credential(
                verb="config view",
                needs="--raw --flatten",
                examples="kubectl config view --raw",
            ),
            read(
                verb="get",
                options=f"{_OUTPUT} {_SELECT} --field-selector= --sort-by= -L/--label-columns= "
                "--no-headers --show-labels --show-kind --show-managed-fields -w/--watch "
                "--watch-only --ignore-not-found --chunk-size= --subresource=status|scale",
                operands=_NO_SECRET,
                examples="kubectl -n shop get pods -o jsonpath={.items} --sort-by=.a",
                unlike=(
                    "kubectl get --raw /api/v1/secrets",
                    "kubectl get -f secret.yaml",
                    "kubectl get -Lo secret",
                    "kubectl get pods -o go-template-file=/home/user/.kube/config",
                    "kubectl get pods --context prod",
                    "kubectl get pods -v=9",
                    "kubectl -A get delete pods",
                ),
            ),
            read(
                verb="describe",
                options=f"{_SELECT} --show-events",
                operands=_NO_SECRET,
                examples="kubectl describe pod -l app=web",
            ),
            read(
                verb="logs",
                options="-c/--container= -l/--selector= -f/--follow -p/--previous --tail= --since= "
                "--since-time= --timestamps --prefix --all-containers --all-pods --limit-bytes= "
                "--max-log-requests= --ignore-errors --pod-running-timeout=",
                examples="kubectl logs -f deploy/web --tail=50",
            ),
            read(
                verb="top pod|pods|po|node|nodes|no, events, wait, rollout status|history",
                options=f"{_OUTPUT} {_SELECT} --containers --sort-by= --no-headers --sum --for= "
                "--types= -w/--watch --timeout= --revision= --all --field-selector=",
                operands=_NO_SECRET,
                examples=("kubectl top pods -A", "kubectl rollout status deploy/a --timeout=60s"),
                unlike="kubectl wait secret/a --for=create -o yaml",
            ),
            read(
                verb="version|api-resources|api-versions|explain, auth can-i|whoami, "
                "config current-context|get-contexts|get-clusters",
                options=f"{_OUTPUT} --namespaced --api-group= --verbs= --recursive --list "
                "--no-headers -A/--all-namespaces",
                examples=("kubectl auth can-i delete pods", "kubectl config current-context"),
            ),
            read(
                verb="cluster-info",
                operands="",
                examples="kubectl cluster-info",
                unlike="kubectl cluster-info dump",
            ),
            elsewhere(
                verb="config use-context|use|set|set-*|unset|rename-context",
                examples="kubectl config use-context prod",
            ),
            destroy(
                verb="delete|drain|taint, rollout restart|undo, config delete-*",
                options=_MANIFESTS,
                examples=("kubectl delete -f app.yaml", "kubectl --context a drain node1"),
            ),
            destroy(
                verb="apply|replace",
                needs="--prune --force",
                options=_MANIFESTS,
                examples="kubectl replace --force -f app.yaml",
            ),
            write(
                verb="apply|diff",
                options=f"{_MANIFESTS} {_CHANGE} -l/--selector= --server-side --validate[=] --wait",
                operands="",
                session="verb",
                examples="kubectl apply -n shop -f app.yaml",
                unlike=(
                    "kubectl apply -f https://example.com/a",
                    "kubectl apply -f ../.kube/config",
                ),
            ),
            write(
                verb="patch|scale|label|annotate|expose|autoscale, set image|env|resources, "
                "rollout pause|resume",
                options=f"{_CHANGE} -p/--patch= --patch-file=FILE --type= --overwrite --port= "
                r"--replicas=[1-9]\d* --target-port= --name= --min= --max= -c/--containers= "
                "--limits= --requests=",
                # Another kind of thing is named as `node/a`, or as `node a` with a name like these.
                operands=rf"(?!(?i:no|nodes?|ns|namespaces?|pv|secrets?|.*roles?|.*bindings?)"
                rf"(?:[.,]|$))(?:{_WORKLOAD}/.*|[^/,]*|[^=]*=.*)",
                any_operand=_FOR_WORKLOADS,
                session="verb",
                examples=(
                    "kubectl patch deployment web -n shop --type=json -p '[]'",
                    "kubectl set image deploy/web app=example.com/web:2",
                ),
                unlike=(
                    "kubectl patch clusterrole pods -p {}",
                    "kubectl label deploy/a node/b c=d",
                    "kubectl scale deploy/web --replicas=00",
                    "kubectl label pods --all -A a=b",
                ),
            ),
            write(
                verb="create configmap|cm|job|deployment|deploy",
                options=f"{_CHANGE} {_SOURCES} --from= --image= --replicas= --port=",
                session="verb",
                examples="kubectl create configmap a --from-file=b=settings.ini",
            ),
            write(
                verb="port-forward",
                examples="kubectl port-forward svc/web 8080:80",
                unlike="kubectl port-forward --address 0.0.0.0 svc/web 8080:80",
            ),
            write(
                verb="exec",
                options="-c/--container= -i/--stdin -t/--tty -q/--quiet",
                session="call",
                examples="kubectl exec web -- ls /",
            ),
            unknown(
                verb="*",
                options=f"{_MANIFESTS} {_SOURCES} --patch-file=FILE --cert=FILE --key=FILE",
                examples="kubectl create -f app.yaml",
            ),
        ),
    ),
    RelaySettings(
        program="helm",
        options="-n/--namespace=",
        elsewhere="--kube-context= --kubeconfig= --kube-apiserver= --kube-token= --kube-as-user= "
        "--kube-as-group= --kube-ca-file= --kube-tls-server-name= --registry-config= "
        "--repository-config= --repository-cache= --kube-insecure-skip-tls-verify",
        elsewhere_variables="KUBECONFIG HELM_KUBE* HELM_NAMESPACE HELM_DRIVER*",
        targets="--namespace",
        by_folder=False,
        verbs=(
            help_of("helm", "--help|-h"),
            local(
                shape=r"(?!.* --(?:validate|dry-run)) (?:help|version|completion|env|create|lint"
                r"|template|package|repo|search|show|inspect|pull|dependency|dep)(?: .*)?",
                examples=("helm template web ./chart -f values.yaml", "helm repo update"),
            ),
            credential(
                verb="get values|manifest|all|hooks|notes",
                examples="helm get values web",
            ),
            read(
                verb="list|ls",
                options="-A/--all-namespaces -a/--all -q/--short -o/--output= -f/--filter= "
                "-l/--selector= -d/--date -r/--reverse -m/--max= --deployed --failed --pending "
                "--superseded --uninstalled --no-headers",
                examples="helm list -A -o json",
            ),
            read(
                verb="history|hist, get metadata",
                options="-o/--output= --max= --revision=",
                examples="helm history web -n shop",
            ),
            read(
                verb="status",
                options="--revision= --show-resources --show-desc -o/--output=table",
                examples="helm status web",
                unlike=("helm status web -o json", "helm status web --debug"),  # With its values.
            ),
            destroy(verb="uninstall|un|delete|del|rollback", examples="helm uninstall web"),
            destroy(
                verb="upgrade|install",
                needs="--force --force-replace",
                options=_VALUES,
                operands="FILE",
                examples="helm upgrade web ./chart --force",
            ),
            write(
                verb="upgrade|install",
                options=f"{_VALUES} -i/--install --create-namespace --wait[=] --wait-for-jobs "
                "--timeout= --atomic --reuse-values --description=",
                operands="FILE",
                examples="helm upgrade -i web ./chart -n shop -f values.yaml --set a=1",
                unlike=(
                    "helm upgrade web ./chart --post-renderer ./x",
                    "helm install web ./chart --set-file a=/home/user/.kube/config",
                ),
            ),
        ),
    ),
)
