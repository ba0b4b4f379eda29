#compdef vmtop
# SPDX-License-Identifier: GPL-2.0-only
# Completion of vmtop for zsh. The build fills in the table, from vmtop's own --help.

local command=top owner word argument choices description action
local -a specs verbs
local -i dashes=$words[(i)--]

if (( dashes < CURRENT )); then
	shift $dashes words
	(( CURRENT -= dashes ))
	_normal
	return
fi
if (( CURRENT > 2 )) && [[ $words[2] != -* ]]; then
	command=$words[2]
	shift words
	(( CURRENT-- ))
fi
if (( CURRENT > 2 )) && [[ $command == perf ]]; then
	command+=" $words[2]"
	shift words
	(( CURRENT-- ))
fi

while IFS='|' read -r owner word argument choices description; do
	[[ $owner == $command ]] || continue
	if [[ $word != -* ]]; then
		verbs+=("$word:$description")
		continue
	fi
	case $argument in
	PID*) action=_pids ;;
	COMM) action=_process_names ;;
	FILE) action=_files ;;
	DIR* | FOLDER) action=_directories ;;
	*) action=${choices:+($choices)} ;;
	esac
	if [[ -n $argument ]]; then
		[[ $word == --* ]] && word+== || word+=+
	fi
	specs+=("*${word}[${description//(#m)[][\\]/\\$MATCH}]${argument:+:${argument//:/\\:}:$action}")
done <<'END'
@TABLE@
END

if [[ $#verbs != 0 && $CURRENT == 2 && $PREFIX != -* ]]; then
	_describe command verbs
else
	_arguments -s $specs '*:file:_files'
fi
