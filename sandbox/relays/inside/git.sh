# Stands in for git. A command that may reach a server gets git_helper.py as its transport.
# The gateway puts the values of $git, $core and $helpers above this.

# Runs git with the options that came before the verb, and then the words in $asking.
ask() {
    total=$# kept=0
    for word; do [ "$kept" -lt "$leading" ] && set -- "$@" "$word"; kept=$((kept + 1)); done
    shift "$total"
    "$git" "$@" $asking 2>/dev/null
}

leading=0 verb= value=
for word; do
    if [ "$value" ]; then value=; else
        case $word in
            -C | -c | --git-dir | --work-tree | --namespace | --config-env) value=next ;;
            -*) ;;
            *) verb=$word; break ;;
        esac
    fi
    leading=$((leading + 1))
done
case $verb in
    push | pull | fetch | clone | ls-remote | submodule) ;;
    remote) case " $* " in
        *" update "* | *" show "* | *" prune "* | *" set-head "* | *" -f "* | *" --fetch "*) ;;
        *) exec "$git" "$@" ;;
    esac ;;
    *) exec "$git" "$@" ;;
esac

# git has SSH built in, and uses a helper only for an address that begins with `ssh::`.
count=${GIT_CONFIG_COUNT:-0}
divert() {
    export "GIT_CONFIG_KEY_$count=url.ssh::$2.insteadOf" "GIT_CONFIG_VALUE_$count=$1"
    count=$((count + 1))
}
export GIT_EXEC_PATH=$helpers GATEHOUSE_GIT=$git GATEHOUSE_GIT_CORE=$core
# A caller that chooses its own ssh brings its own key.
[ "$GIT_SSH_COMMAND$GIT_SSH" ] && exec "$git" "$@"
set -f
asking='config --get-regexp ^(remote|submodule)\..*url$'
listed=$(ask "$@")
if [ "$verb" = submodule ]; then
    asking='config --file .gitmodules --get-regexp url$'
    listed="$listed $(ask "$@")"
fi
for address in "$@" $listed; do
    case $address in -* | *[[:space:]]* | *::*/*) continue ;; ?*:?*) ;; *) continue ;; esac
    asking="ls-remote --get-url $address"
    meant=$(ask "$@")
    case $meant in ssh://*) ;; *://* | ssh::*) continue ;; esac
    case ${meant%%:*} in "$meant" | */*) ;; *) divert "$address" "$meant" ;; esac
done
divert ssh:// ssh://
divert git@ git@
export GIT_CONFIG_COUNT=$count
exec "$git" "$@"
