// The handler of the Measure button in benchmark.py.

import { formatError, postJson } from "./client.js";

const UNCHANGED = { __type__: "update" };
const ENABLED = { ...UNCHANGED, interactive: true };

/** Return Gradio updates for the button, status, table and chart. An error leaves the last results visible. */
export async function runBenchmark(names, backends, size) {
  try {
    const { table, chartUrl } = await postJson("benchmark", { names, backends, size });
    const chart = `<a href="${chartUrl}" download="latency.png"><img src="${chartUrl}" alt="Latency chart"></a>`;
    return [ENABLED, "Done.", table, chart];
  } catch (error) {
    return [ENABLED, formatError("Cannot measure", error), UNCHANGED, UNCHANGED];
  }
}
