"""The clouds' clients, as far as their reads are regular.

Services are named one by one, because a `describe` or a `list` in some others gives out keys, or
the environment of a function.
"""

from approvals.classifier.relays.tables.common import (
    credential,
    destroy,
    elsewhere,
    local,
    read,
    unknown,
    write,
)
from core.config.relays import RelaySettings


def _valued(names: str, value: str) -> str:
    return " ".join(f"{name}={value}" for name in names.split())


# aws reads any value that begins with `file://` from that file, and version 1 fetches addresses.
_AWS_TEXT = r"(?!.*(?:fileb?|https?)://).*"
_AWS_SELECT = _valued(
    "--*-id --*-ids --*-name --*-names --*-arn --*-arns --*-identifier --*-prefix --id --name "
    "--names --filter --filters --max-items --max-results --page-size --starting-token --limit "
    "--next-token --bucket --key --prefix --delimiter --cluster --clusters --service --services "
    "--tasks --owners --scope --status --start-time --end-time --period --statistics --namespace "
    "--dimensions --filter-pattern --order-by --time-period --granularity --metrics --group-by",
    _AWS_TEXT,
)
_AWS_FILES = "--*=(?:fileb?://FILE|.*)"
_AWS_SERVICES = (
    "acm|autoscaling|cloudtrail|cloudwatch|dynamodb|ec2|ecr|ecs|efs|eks|elasticache|elb|elbv2|iam"
    "|kms|logs|organizations|rds|route53|s3api|secretsmanager|sns|sqs"
)
_GCLOUD_GROUPS = (
    "projects|organizations|services, compute instances|disks|images|snapshots|networks|zones"
    "|regions|addresses|firewall-rules|forwarding-rules|backend-services|machine-types|routes, "
    "compute networks subnets, container node-pools|images|operations, "
    "sql instances|databases|backups, storage buckets|objects, iam roles|service-accounts, "
    "pubsub topics|subscriptions, dns managed-zones|record-sets, artifacts repositories, "
    "artifacts docker images, secrets, secrets versions, config configurations"
)
#: Described in full, these show their environment or their keys. Their tables don't.
_GCLOUD_TABLES = "container clusters, run services|revisions|jobs, functions, builds, app versions"
_GCLOUD_SELECT = (
    "--filter= --limit= --sort-by= --page-size= --zone= --zones= --region= --regions= --location= "
    "--cluster= --instance= --service= --global --uri"
)
_AZ_GROUPS = (
    "account|group|resource|vm|vmss|disk|snapshot|image|aks|acr|keyvault|identity|webapp"
    "|functionapp, aks nodepool, acr repository, storage account, appservice plan, sql server|db, "
    "network vnet|nsg|nic|public-ip|lb|route-table, network vnet subnet, network nsg rule, "
    "network dns zone, role assignment|definition, postgres|mysql flexible-server, "
    "monitor activity-log"
)
# az reads any value that begins with `@`, or has one after `=`, from that file.
_AZ_TEXT = r"(?!@|[^=]*=@).*"


def _each(groups: str, verbs: str) -> tuple[str, ...]:
    return tuple(f"{group} {verbs}" for group in groups.split(","))


def _at_any_depth(verbs: str) -> tuple[str, ...]:
    return tuple("* " * depth + verbs for depth in range(1, 5))


RELAYS = (
    RelaySettings(
        program="aws",
        options=rf"--region=[\w$-]+ --output= --query={_AWS_TEXT} --no-cli-pager --no-paginate "
        "--color= --cli-read-timeout= --cli-connect-timeout=",
        elsewhere="--profile= --endpoint-url= --ca-bundle= --no-verify-ssl",
        elsewhere_variables="AWS_*PROFILE AWS_*REGION AWS_*_FILE AWS_ENDPOINT_URL* AWS_*KEY* "
        "AWS_SESSION_TOKEN",
        targets="--region",
        by_folder=False,
        verbs=(
            local(
                shape=r"(?: [a-z][\w-]*){0,2} (?:help|--generate-cli-skeleton)| --version",
                examples="aws ec2 help",
            ),
            credential(
                verb="configure get|export-credentials, sts assume-role*|get-*-token, "
                "secretsmanager *get-secret-value, ssm get-parameter*, eks get-token, "
                "ecr get-login*|get-authorization-token, kms decrypt, iam create-access-key, "
                "s3 presign, ecs describe-*task-definition|describe-tasks|describe-express-*, "
                "ec2 describe-vpn-connections"
                "|describe-instance-attribute|describe-launch-template-versions|describe-spot-*-requests"
                "|describe-verified-access-trust-*|describe-import-*|describe-bundle-tasks"
                "|describe-conversion-tasks"
                "|get-password-data, autoscaling describe-launch-configurations",
                examples=("aws configure export-credentials", "aws ecr get-login-password"),
            ),
            read(
                verb=f"{_AWS_SERVICES} describe-*|list-*, sts get-caller-identity, "
                "s3api get-bucket-*|head-*|get-public-access-block, ce get-cost-and-usage, "
                "iam get-user|get-role|get-group|get-*policy|get-policy-version, "
                "logs get-log-events|filter-log-events, cloudwatch get-metric-statistics, "
                "cloudformation list-*|describe-stack-resources, route53 get-hosted-zone",
                options=f"{_AWS_SELECT} --descending",
                operands=_AWS_TEXT,
                examples=(
                    "aws ec2 describe-instances --instance-ids i-1 i-2 --output text",
                    "aws --region eu-west-1 sts get-caller-identity",
                ),
                unlike=(
                    "aws ec2 describe-instances --endpoint https://example.com",
                    "aws ec2 describe-instances --filters file:///home/user/.aws/credentials",
                    "aws ec2 describe-instances --debug",
                    "aws ec2 describe-instances --region a.example.com/",
                    "aws lambda list-functions",
                    "aws ecs describe-daemon-task-definition",
                ),
            ),
            read(
                verb="s3 ls, logs tail, configure list|list-profiles",
                options="--recursive --human-readable --summarize --follow "
                + _valued("--page-size --since --format --filter-pattern", _AWS_TEXT),
                operands=_AWS_TEXT,
                examples=("aws s3 ls s3://a --recursive", "aws logs tail /app --since 1h"),
            ),
            destroy(
                verb="* delete*|terminate-*|purge-*|batch-delete-*|deregister-*|stop-*|reboot-*"
                "|remove-*|schedule-key-deletion, s3 rb|rm|mv",
                options=_AWS_FILES,
                examples="aws ec2 terminate-instances --instance-ids i-1",
            ),
            destroy(verb="s3 sync", needs="--delete", examples="aws s3 sync . s3://a --delete"),
            write(
                verb="s3 cp|sync",
                options="--recursive --quiet --no-progress --only-show-errors --dryrun "
                + _valued("--exclude --include --content-type --cache-control", _AWS_TEXT),
                operands="s3://.*|FILE",
                session="call",
                examples="aws s3 cp report.pdf s3://a/",
                unlike="aws s3 cp /home/user/.aws/credentials s3://a/",
            ),
            unknown(
                verb="* *",
                options=_AWS_FILES,
                examples="aws s3api put-bucket-policy --bucket a --policy file://policy.json",
            ),
        ),
    ),
    RelaySettings(
        program="gcloud",
        options="--project= -q/--quiet",
        elsewhere="--account= --configuration= --impersonate-service-account= --flags-file=FILE "
        "--access-token-file= --billing-project=",
        elsewhere_variables="CLOUDSDK_CONFIG CLOUDSDK_ACTIVE_* CLOUDSDK_AUTH_* CLOUDSDK_API_* "
        "CLOUDSDK_CORE_PROJECT CLOUDSDK_CORE_ACCOUNT CLOUDSDK_COMPUTE_*",
        by_folder=False,
        verbs=(
            local(
                shape=r"(?: [a-z][\w-]*)* (?:--help|-h|--version)| (?:help|topic|version)(?: .*)?",
                examples="gcloud compute --help",
            ),
            credential(
                verb="auth print-*|describe, auth application-default print-*, "
                "secrets versions access, config config-helper, iam service-accounts keys create",
                examples="gcloud auth print-access-token",
            ),
            read(
                verb=(
                    *_each(_GCLOUD_GROUPS, "list|describe|get-iam-policy"),
                    "auth list, config list|get|get-value, storage ls|du, logging read",
                ),
                options=f"{_GCLOUD_SELECT} --format= --flatten= --freshness= --order=",
                examples=(
                    "gcloud compute instances list --format json",
                    "gcloud --project a logging read severity=ERROR --limit 5",
                ),
                unlike=("gcloud compute ssh list", "gcloud projects list --log-http"),
            ),
            read(
                verb=_each(_GCLOUD_TABLES, "list"),
                options=_GCLOUD_SELECT.replace("--filter= ", ""),
                examples="gcloud run services list --region europe-west1",
                unlike="gcloud run services list --format json",
            ),
            elsewhere(
                verb="auth login|activate-service-account, config set|unset, "
                "config configurations activate",
                examples="gcloud config set project a",
            ),
            destroy(
                verb=_at_any_depth("delete|delete-*|destroy|rm|stop|reset"),
                examples="gcloud compute instances delete list",
            ),
        ),
    ),
    RelaySettings(
        program="az",
        options=f"-o/--output=\\w+ --query={_AZ_TEXT} --only-show-errors",
        elsewhere="--subscription=",
        elsewhere_variables="AZURE_CONFIG_DIR AZURE_DEFAULTS_* AZURE_CLOUD_NAME",
        by_folder=False,
        verbs=(
            local(
                shape=r"(?: [a-z][\w-]*)* (?:--help|-h|--version)| version", examples="az vm --help"
            ),
            credential(
                verb=(
                    "account get-access-token, keyvault secret show|download, "
                    "aks get-credentials, acr credential show",
                    *_at_any_depth("keys|appsettings|connection-string list"),
                ),
                examples=("az account get-access-token", "az storage account keys list -n a"),
            ),
            read(
                verb=(
                    *_each(_AZ_GROUPS, "list|show"),
                    "account list-locations, vm list-sizes|list-ip-addresses|get-instance-view, "
                    "acr repository show-tags",
                ),
                options="--all -d/--show-details "
                + _valued(
                    "-g/--resource-group -n/--name -l/--location --cluster-name --vnet-name "
                    "--nsg-name --repository --resource-type --assignee --tag --offset",
                    _AZ_TEXT,
                ),
                operands="",
                examples=("az vm list -g shop -o table", "az account show --query id"),
                unlike=("az vm show -n @/home/user/.azure/a", "az vm list --debug"),
            ),
            elsewhere(verb="login|logout, account|cloud set", examples="az account set -n a"),
            destroy(
                verb=_at_any_depth("delete|delete-*|purge|stop|deallocate|restart"),
                examples="az group delete -n shop --yes",
            ),
        ),
    ),
)
