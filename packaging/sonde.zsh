#compdef sonde
# Completion of sonde for zsh. Sonde itself knows what fits: see src/cli/cmd/complete.c.

local program=${${(Q)words[1]}/#\~\//$HOME/} kind number line
local -a answer offers
answer=("${(@f)$($program complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
read -r kind number <<<$answer[1]

if [[ $kind == command ]]; then
  shift $((number + 1)) words
  (( CURRENT -= number + 1 ))
  _normal
  return
fi

compset -p ${number:-0}
case $kind in
  files) _files ;;
  directories) _files -/ ;;
  programs) _command_names -e ;;
  words)
    for line in $answer[2,-1]; do
      offers+=(${${${line%%$'\t'*}//:/\\:}}${${line#*$'\t'}:+:${line#*$'\t'}})
    done
    if [[ $offers[1] == *// ]]; then
      _describe scheme offers -S ''
    elif [[ $offers[1] == <->:* ]]; then
      # Processes of one name would be set side by side, in a very wide table.
      zstyle ":completion:${curcontext}:processes" list-grouped false
      _describe -t processes process offers
    else
      _describe argument offers
    fi
    ;;
  *) return 1 ;;
esac
