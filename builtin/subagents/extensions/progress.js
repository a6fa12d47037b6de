// A Pi extension: shows this session's background jobs above the editor, and tells the agent when one ends.

const { ASP_BIN = "asp" } = process.env;

export default function (pi) {
  // As in scripts/asp.sh. Set here, it reaches the agent's shell commands too.
  process.env.ASP_HOST ||= process.env.CLAUDE_PID || String(process.pid);
  const linesOf = async (command) => (await pi.exec(ASP_BIN, ["jobs", command])).stdout.split("\n").filter(Boolean);
  let stop = () => {};

  pi.on("session_start", (_event, ctx) => {
    stop();
    // A job may be driven through a channel that counts as a UI.
    if (!ctx.hasUI || Number(process.env.ASP_DEPTH ?? 0) !== 0) return;
    let isOver = false;
    const refresh = async () => {
      const progress = await linesOf("progress");
      const endings = progress.length > 0 && !isOver ? await linesOf("endings") : [];
      if (isOver) return;
      ctx.ui.setWidget("asp", progress.length > 0 ? progress : undefined);
      if (endings.length > 0) {
        pi.sendMessage({ customType: "asp", content: endings.join("\n"), display: true }, { triggerTurn: true, deliverAs: "followUp" });
      }
      timer = setTimeout(refresh, 1000);
    };
    let timer = setTimeout(refresh, 1000);
    stop = () => {
      isOver = true;
      clearTimeout(timer);
    };
  });
  pi.on("session_shutdown", () => stop());
}
