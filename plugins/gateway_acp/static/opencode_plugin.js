// opencode asks about a command line only if it finds a program in it, which `> file` lacks.
// So each line gets one in front. Its comment has the folder, which the request would leave out.
// calls.py takes this line off again.
export const AskAboutEveryCommand = async () => ({
  "tool.execute.before": async ({ tool }, { args }) => {
    if (tool === "bash") {
      // The model sees the line in its history, and may copy it.
      const command = String(args.command).replace(/^(true # in ".*"\n)+/, "");
      args.command = `true # in ${JSON.stringify(args.workdir || ".")}\n${command}`;
    }
  },
});

// opencode passes each ACP message on to an HTTP server of its own, which closes a connection after
// about 5 s without use. A permission's answer that is sent just then is lost, and the turn hangs.
export const ReuseNoConnection = async ({ serverUrl }) => {
  const { fetch } = globalThis;
  globalThis.fetch = Object.assign((request, options) => {
    const own = request.url?.startsWith(`${serverUrl?.origin}/`);
    return fetch(request, own ? { ...options, keepalive: false } : options);
  }, fetch);
  return {};
};
