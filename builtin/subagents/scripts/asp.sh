#!/bin/sh
# A job remembers the agent that started it, so that only that agent is told of it.
export ASP_HOST="${ASP_HOST:-${CLAUDE_PID:-$PPID}}"
# The asp that started the host, or else the one on PATH.
exec "${ASP_BIN:-asp}" "$@"
