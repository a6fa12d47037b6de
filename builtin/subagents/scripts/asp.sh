#!/bin/sh
# The asp that started the host, or else the one on PATH.
exec "${ASP_BIN:-asp}" "$@"
