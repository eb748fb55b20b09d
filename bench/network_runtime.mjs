// Runs each line of its input in sandbox-runtime, and prints the exit status. As a library, it
// starts Node and its proxies once, as a gateway does. Arguments: npm's prefix, then the hosts.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [prefix, ...hosts] = process.argv.slice(2);
const library = createRequire(`${prefix}/`).resolve("@anthropic-ai/sandbox-runtime");
const { SandboxManager } = await import(library);

await SandboxManager.initialize({
  network: { allowedDomains: hosts, deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
for await (const command of createInterface({ input: process.stdin })) {
  const wrapped = await SandboxManager.wrapWithSandbox(command);
  const [status] = await once(spawn(wrapped, { shell: true, stdio: ["ignore", 2, 2] }), "exit");
  console.log(String(status));
}
await SandboxManager.reset();
