// The official SDK's client. It lists the tools, makes the given calls, and prints all of that as JSON.
"use strict";
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main() {
  const { url, token, command, args, calls } = JSON.parse(process.argv[2]);
  const client = new Client({ name: "scenario", version: "1" });
  await client.connect(
    command
      ? new StdioClientTransport({ command, args })
      : new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }),
  );
  const [{ tools }, results] = [await client.listTools(), []];
  for (const [name, given] of calls) results.push(await client.callTool({ name, arguments: given }));
  console.log(JSON.stringify({ tools, results }));
  await client.close();
}

main();
