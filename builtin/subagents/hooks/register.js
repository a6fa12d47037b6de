// A Claude Code mod: shows this session's background jobs under the prompt.

// As in scripts/asp.sh.
const PROGRESS = 'ASP_HOST="${ASP_HOST:-${CLAUDE_PID:-$PPID}}" exec "${ASP_BIN:-asp}" jobs progress';

export function register(on) {
  on("session.start", async ($, event, next) => {
    // Mods load in jobs too, where nobody is looking.
    if (event.isInteractive) {
      $.clock.every(1000, async () => {
        const { stdout } = await $.process.run(["sh", "-c", PROGRESS]);
        $.ui.status(stdout.trim().split("\n").join(" | ") || undefined);
      });
    }
    return next(event);
  });
}
