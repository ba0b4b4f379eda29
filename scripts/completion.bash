# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash disable=SC2207
# Completion of vmtop for bash. The build fills in the table, from vmtop's own --help.

_vmtop_table() {
	cat <<'END'
@TABLE@
END
}

_vmtop() {
	local cur prev words cword split
	local command=top depth=0 owner word argument choices i candidates=

	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	_init_completion -s || return
	((cword > 1)) && [[ ${words[1]} != -* ]] && command=${words[1]} depth=1
	((cword > 2)) && [[ $command == perf ]] && command+=" ${words[2]}" depth=2

	while IFS='|' read -r owner word argument choices _; do
		[[ $owner == "$command" ]] || continue
		if [[ $word == "$prev" && $argument ]]; then
			case $argument in
			PID*) _pids ;;
			COMM) _pnames -s ;;
			FILE) _filedir ;;
			DIR* | FOLDER) _filedir -d ;;
			*) COMPREPLY=($(compgen -W "$choices" -- "$cur")) ;;
			esac
			return
		fi
		[[ $cur == -* && $word == -* || $cword == $((depth + 1)) && $word != -* ]] &&
			candidates+=" $word"
	done < <(_vmtop_table)
	$split && return

	if [[ $candidates ]]; then
		COMPREPLY=($(compgen -W "$candidates" -- "$cur"))
	else
		_filedir
	fi
}

complete -F _vmtop vmtop
