#!/bin/sh
# Stands in for VS Code's `code`: its options, its parser's traps, its windows, and the agent in them.
state=$HOME/editor
mkdir -p "$state"
refuse() { echo "$1" | tee_log >&2; exit 1; }
tee_log() { read -r line; echo "$line" >> "$state/refused"; echo "$line"; }

case $1 in
  --status) for window in "$state"/open-*; do [ -e "$window" ] && echo "|  Window (Welcome - ${window##*/open-} (Workspace) - Visual Studio Code)"; done; exit 0 ;;
  *.code-workspace) touch "$state/open-$(basename "$1" .code-workspace)"; dirname "$1" > "$state/active"; exit 0 ;;
  chat) shift ;;
  *) refuse "unknown command $1" ;;
esac

[ -e "$state/broken" ] && refuse "cannot connect"
mode=agent request='' reuse=''
for argument; do [ "$argument" = chat ] && refuse "the parser would delete the word chat"; done
while [ "$1" != -- ]; do
  case $1 in
    -r | --reuse-window) reuse=yes ;;
    -m | --mode) mode=$2; shift ;;
    -a | --add-file) case $2 in /*) [ -e "$2" ] || refuse "a missing attachment is ignored" ;; *) refuse "a relative attachment" ;; esac; request=$2; echo "$2" >> "$state/attached"; shift ;;
    --maximize | -n | --new-window) ;;
    *) refuse "the parser would drop or misread $1" ;;
  esac
  shift
done
if [ $# != 2 ] || [ -z "$reuse" ]; then refuse "not one prompt for the active window"; fi

window=$(cat "$state/active")
[ "$mode" = agent ] || [ -e "$window/.github/agents/$mode.md" ] || refuse "an unknown mode is ignored"
if [ "$mode" = wakeup ]; then
  echo "${window##*/}" >> "$state/woken"
  [ -e "$state/asleep" ] || touch "$window/.alive"
  exit 0
fi
[ "$(dirname "$request")" = "$window/messages" ] || refuse "the chat landed in another window"
echo "${window##*/} $mode" >> "$state/chats"
[ -e "$state/forgetful" ] && exit 0
for file in "$window"/messages/*_req.md; do
  sed -n 5p "$file" > "${file%_req.md}_res.tmp.md"
  mv "${file%_req.md}_res.tmp.md" "${file%_req.md}_res.md"
done
