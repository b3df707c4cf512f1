# Bash completion for usersmc's commands. Options come from each command's --help, so they cannot drift.
# shellcheck disable=SC2034  # _init_completion fills the variables that it finds

_usersmc_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$*" -- "$cur")
}

_usersmc_options() {
    _usersmc_offer "$("${words[0]}" --help 2>/dev/null | grep -oE -- '(^|[[ ,|])--[a-z][a-z0-9-]*' | tr -d '[ ,|')"
}

_usersmc_devices() {
    local paths=(/sys/class/"$1"/*)
    [[ ! -e ${paths[0]} ]] || _usersmc_offer "${paths[@]##*/}"
}

_usersmc_run() {
    local cur prev words cword i
    _init_completion || return
    for ((i = 1; i <= COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
            -r | -t | --rcvbuf | --sndbuf) ((++i)) ;;
            -*) ;;
            *) _command_offset "$i" && return ;;
        esac
    done
    case $prev in
        -r | -t | --rcvbuf | --sndbuf) _usersmc_offer 64k 128k 256k 1m ;;
        *) _usersmc_options ;;
    esac
}

# The words of smcr and smcd.
_usersmc_objects() {
    local word given=() filters=
    for word in "${words[@]:1:cword-1}"; do
        [[ $word == -* ]] || given+=("$word")
    done
    [[ ${words[0]} == *smcd ]] || filters='ibdev netdev'
    case ${#given[@]}:${given[0]-} in
        0:) _usersmc_offer device linkgroup info stats ueid seid help ;;
        1:l*) _usersmc_offer show link-show all "$filters" ;;
        1:d*) _usersmc_offer show all "$filters" ;;
        *:l* | *:d*) _usersmc_offer all "$filters" ;;
        1:se*) _usersmc_offer show enable disable ;;
        1:s*) _usersmc_offer show reset json ;;
        1:u*) _usersmc_offer show add del flush ;;
        1:i*) _usersmc_offer show ;;
    esac
}

_usersmc() {
    local cur prev words cword
    _init_completion || return
    if [[ $cur == -* ]]; then
        _usersmc_options
        return
    fi
    case ${words[0]##*/}:$prev in
        smcr:ibdev | smc_pnet:-D | smc_pnet:--ibdevice) _usersmc_devices infiniband ;;
        smcr:netdev | smc_pnet:-I | smc_pnet:--interface | smc_chk:-i | smc_chk:--pnetid) _usersmc_devices net ;;
        smcr:* | smcd:*) _usersmc_objects ;;
        smc_chk:--explain) _usersmc_offer "$("${words[0]}" --reasons-page | awk '/^\| 0x/ {print $4}' | tr -d '`')" ;;
        smc_chk:-C | smc_chk:--connect) _known_hosts_real -- "$cur" ;;
        smc_chk:--program | smc_option:-c | smc_option:--cgroup | smc_pnet:--*) _filedir ;;
        smc_option:*) _usersmc_offer on off status ;;
        smc_switch:--pid) _pids ;;
        smc_switch:*) _usersmc_offer never auto status ;;
        *) _usersmc_options ;;
    esac
}

complete -F _usersmc_run smc_run
complete -F _usersmc smcss smcr smcd smc_chk smc_dbg smc_pnet smc_option smc_switch
