#!/bin/sh
# Claude Code's monitor: each line that it prints wakes the agent. A subagent has none.
[ "${ASP_DEPTH:-0}" = 0 ] || exit 0
export ASP_HOST="${ASP_HOST:-${CLAUDE_PID:-$PPID}}"
while kill -0 "$PPID" 2> /dev/null; do
  "${ASP_BIN:-asp}" jobs endings || exit
  sleep 2
done
